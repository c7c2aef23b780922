// What the page looks at, and the loop that keeps every panel at one moment of the log.

import { showDetail } from "./detail.js";
import { fill, find, h } from "./dom.js";
import { moment, number } from "./format.js";
import { ClusterMap } from "./map.js";
import { showEvents, showFigures, showQueues, showWorkloads } from "./panels.js";

const POLL_MS = 1000;
const REST = 4; // Times as long as the last refresh took, so that watching a busy cluster does not slow it down.
const PLAY_STEPS = 120;
const PLAY_MS = 150;

// `at` is in seconds from the log's start, and empty for the latest. The address holds all this, to be shared.
const OVERVIEW = { at: "", workload: "", search: "", state: "", offset: "" };
const wanted = { ...OVERVIEW };
const map = new ClusterMap((workload) => change({ workload }));
const slider = find("#slider");
let log;
let cluster;
let playing = false;
let changed = false;
let wake = () => {};

function change(changes) {
  Object.assign(wanted, changes);
  changed = true;
  wake();
}

function readAddress() {
  change({ ...OVERVIEW, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) });
  [find("#search").value, find("#state").value] = [wanted.search, wanted.state];
}

const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value !== ""));

async function ask(name, parameters = {}) {
  const response = await fetch(`ui/data/${name}?${query(parameters)}`).catch(() => null);
  if (!response) throw new Error("Berth does not answer");
  if (response.status === 401) throw new Error("Signed out: open the link that Berth printed");
  const body = await response.json();
  if (!response.ok) throw new Error(body.errors?.[0].message ?? response.statusText);
  return body;
}

const answers = new Map();

/** Asks again only if the question, or the event that the answer is as of, is another than last time. */
async function current(name, parameters) {
  const question = JSON.stringify([parameters, parameters.at === "" ? log.seq : log.start]);
  if (answers.get(name)?.question !== question) answers.set(name, { question, answer: await ask(name, parameters) });
  return answers.get(name).answer;
}

async function refresh() {
  const { at, workload, search, state, offset } = wanted;
  history.replaceState(null, "", `#${query(wanted)}`);
  log = await ask("log");
  const [now, workloads, events, detail] = await Promise.all([
    current("cluster", { at }),
    current("workloads", { at, search, state, offset }),
    current("events", { at, workload }),
    workload && current("workload", { at, workload }),
  ]);
  const seconds = at === "" ? log.seconds : Math.min(Number(at), log.seconds);
  showQueues(now.queues);
  if (now !== cluster?.now || workload !== cluster.workload) map.show(now.floor, workload);
  cluster = { now, workload };
  showFigures(now);
  showWorkloads(workloads, seconds, workload, change);
  showDetail(detail, log, seconds);
  showEvents(events, log, workload);
  showTime(seconds, now.seq);
}

function showTime(seconds, seq) {
  const latest = wanted.at === "";
  fill(find("#clock"), h("b", moment(log, seconds)), `event ${number(seq)} of ${number(Math.max(seq, log.seq))}`);
  fill(find("#first"), moment(log, 0));
  fill(find("#last"), moment(log, log.seconds));
  fill(find("#play"), playing ? "Pause" : "Play");
  fill(find("#latest"), log.live ? "● Live" : "End").ariaPressed = latest;
  if (!slider.matches(":active")) Object.assign(slider, { max: log.seconds, value: latest ? log.seconds : wanted.at });
}

function seek(seconds) {
  const ended = seconds >= Number(slider.max);
  playing &&= !ended;
  change({ at: ended ? "" : seconds.toFixed(3) });
}

async function run() {
  for (;;) {
    const began = performance.now();
    changed = false;
    const trouble = document.hidden ? "" : await refresh().then(() => "", (error) => error.message);
    fill(find("#trouble"), trouble);
    document.body.classList.toggle("stale", Boolean(trouble));
    if (changed) continue;
    const rest = playing && !trouble ? PLAY_MS : Math.max(POLL_MS, REST * (performance.now() - began));
    await new Promise((resolve) => setTimeout((wake = resolve), rest));
    if (playing && !changed) seek(Number(wanted.at) + log.seconds / PLAY_STEPS);
  }
}

slider.oninput = () => seek(slider.valueAsNumber);
find("#latest").onclick = () => seek(Infinity);
find("#play").onclick = () => {
  playing = !playing;
  change({ at: wanted.at || "0" });
};
find("#search").oninput = ({ target }) => change({ search: target.value, offset: "" });
find("#state").onchange = ({ target }) => change({ state: target.value, offset: "" });
find("#deselect").onclick = () => change({ workload: "" });
addEventListener("hashchange", readAddress);
document.addEventListener("visibilitychange", () => change({}));
readAddress();
run();
