// What the page looks at, and the loops that keep every panel at that moment of the log.

import { ask, current, keepDoing, query } from "./ask.js";
import { isOutdated, showDetail, showWhy } from "./detail.js";
import { fill, find, h } from "./dom.js";
import { moment, number } from "./format.js";
import { ClusterMap } from "./map.js";
import { showEvents, showFigures, showQueues, showWorkloads } from "./panels.js";

const PLAY_STEPS = 120;
const PLAY_MS = 150;

// `at` is in seconds from the log's start, and empty for the latest. The address holds all this, to be shared.
const OVERVIEW = { at: "", workload: "", search: "", state: "", offset: "" };
const wanted = { ...OVERVIEW };
const map = new ClusterMap((workload) => change({ workload }));
const slider = find("#slider");
let log;
let playing = false;
let hurry = () => {};

function change(changes) {
  Object.assign(wanted, changes);
  if (!playing) find("main").ariaBusy = find("#detail").ariaBusy = true;
  hurry();
}

/** Marks a part of the page as up to date once `work` is done, unless the reader has asked for more meanwhile. */
async function settling(selector, work) {
  const asked = `${query(wanted)}`;
  await work();
  if (playing || asked === `${query(wanted)}`) find(selector).ariaBusy = false;
}

function readAddress() {
  change({ ...OVERVIEW, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) });
  [find("#search").value, find("#state").value] = [wanted.search, wanted.state];
}

async function refresh() {
  const { at, workload, search, state, offset } = wanted;
  history.replaceState(null, "", `#${query(wanted)}`);
  log = await ask("ui/data/log");
  const [cluster, workloads, events, detail] = await Promise.all([
    current(log, "ui/data/cluster", { at }),
    current(log, "ui/data/workloads", { at, search, state, offset }),
    current(log, "ui/data/events", { at, workload }),
    workload && current(log, "ui/data/workload", { at, workload }),
  ]);
  const seconds = at === "" ? log.seconds : Math.min(Number(at), log.seconds);
  showQueues(cluster.queues);
  map.show(cluster.floor, workload);
  showFigures(cluster);
  showWorkloads(workloads, seconds, workload, change);
  showDetail(detail, cluster.causes, log, seconds);
  if (isOutdated(detail)) hurryWhy();
  showEvents(events, log, workload);
  showTime(seconds, cluster.seq);
  if (playing) setTimeout(() => playing && seek(seconds + log.seconds / PLAY_STEPS), PLAY_MS);
}

/** The answer is worked out by the code that decides, which can take a while, so no other panel waits for it. */
async function explain() {
  const { at, workload } = wanted;
  if (!workload) return;
  const question = { key: workload, at: at && `${at}s` };
  const answer = log && !log.live ? current(log, "api/v1/why", question) : ask("api/v1/why", question);
  showWhy(workload, await answer.catch((error) => ({ summary: error.message })));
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

function showTrouble(message) {
  fill(find("#trouble"), message);
  document.body.classList.toggle("stale", Boolean(message));
}

function seek(seconds) {
  const ended = seconds >= Number(slider.max);
  playing &&= !ended;
  change({ at: ended ? "" : seconds.toFixed(3) });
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
document.addEventListener("visibilitychange", () => hurry());

readAddress();
const hurryPanels = keepDoing(() => settling("main", () => refresh().then(showTrouble, (error) => showTrouble(error.message))));
const hurryWhy = keepDoing(() => settling("#detail", explain));
hurry = () => [hurryPanels, hurryWhy].forEach((wake) => wake());
