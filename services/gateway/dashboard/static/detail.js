// One workload: the answer of `berth why`, its stages over time, and its story.

import { find, h, show } from "./dom.js";
import { badge, duration, moment, number, percent } from "./format.js";

export function showDetail(detail, log, seconds) {
  find("#deselect").hidden = !detail;
  const until = detail?.row?.finishedAt ?? seconds;
  show(find("#detail .body"), [detail, detail && duration(until - detail.row?.arrivedAt)], () => {
    if (!detail) return h("p.empty", "Choose a workload, or a GPU on the map, to see why it waits or what happened to it.");
    if (!detail.row) return h("p.empty", `There is no ${detail.key} at this moment.`);
    return [heading(detail.row), answer(detail), timeline(detail, log, until), story(detail.why.story, log)];
  });
}

function heading({ kind, namespace, name, state, queue }) {
  const place = [kind, namespace, queue && `queue ${queue}`].filter(Boolean).join(" · ");
  return h("div.row", h("h3.clip", name), h("span.quiet.clip", place), badge(state));
}

function answer({ row, why: { summary, remedy, holders, dependencies } }) {
  const link = (workload) => h("a", { href: `#${new URLSearchParams({ ...address(), workload })}` }, workload.split("/").pop());
  return [
    h(`p.answer.${row.state}`, summary),
    remedy && h("p", h("span.quiet", "What would help: "), remedy.message),
    holders.length > 0 && h("p", h("span.quiet", "Held by: "), holders.map((key, index) => [index > 0 && ", ", link(key)])),
    dependencies.map((sentence) => h("p.quiet", sentence)),
  ];
}

const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function timeline({ row, stages }, log, until) {
  const from = row.arrivedAt;
  const share = (seconds) => percent(seconds / (until - from || 1));
  const bar = (look, start, end) =>
    h(`div.${look}`, { title: `${look} for ${duration(end - start)}`, "--from": share(start - from), "--width": share(end - start) });
  const lane = ({ name, pods, spans }) => {
    const began = Math.min(until, ...spans.map((span) => span.start));
    return [
      h("span.clip", name, pods > 1 && h("span.quiet", ` ×${number(pods)}`)),
      h("div.track", began > from && bar("Waiting", from, began), spans.map((span) => bar(span.phase, span.start, span.end ?? until))),
    ];
  };
  const axis = h("div.axis", [from, (from + until) / 2, until].map((seconds) => h("span", moment(log, seconds))));
  return stages.length > 0 && h("div.stages", stages.map(lane), h("span"), axis);
}

function story(steps, log) {
  return h("div.story", steps.map(({ time, text }) => [h("time.quiet", moment(log, time)), h("span", text)]));
}
