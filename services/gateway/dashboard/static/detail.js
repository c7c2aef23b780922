// One workload: the answer of `berth why`, its stages over time, and its story. Or else what all the waiting is for.

import { find, h, show } from "./dom.js";
import { badge, duration, moment, number, percent } from "./format.js";

let latest; // What `showDetail` was last given.
let answered = {};

export function showDetail(detail, causes, log, seconds) {
  latest = [detail, causes, log, seconds];
  find("#deselect").hidden = !detail;
  const until = detail.row?.finishedAt ?? seconds;
  const why = answered.key === detail.key && !isOutdated(detail) ? answered.why : { summary: "…" };
  show(find("#detail .body"), detail ? [detail, why, Math.round(until)] : causes, () => {
    if (!detail) return causes.length ? overview(causes) : h("p.empty", "Nothing waits. Choose a workload for its story.");
    if (!detail.row) return h("p.empty", `There is no ${detail.key} at this moment.`);
    return [heading(detail.row), answer(why), timeline(detail, log, until), story(why.story ?? [], log)];
  });
}

/** Whether the workload has changed its state since it was last explained. */
export function isOutdated({ key, row }) {
  return Boolean(row && answered.key === key && answered.why.state && answered.why.state !== row.state);
}

export function showWhy(key, why) {
  answered = { key, why };
  if (latest) showDetail(...latest);
}

function overview(causes) {
  return causes.map(({ cause, count, oldest, message }) =>
    h(
      "div.cause",
      h(
        "div.quota",
        h("b", cause),
        h("div.track", h("div.fill", { "--width": percent(count / causes[0].count) })),
        h("span", number(count)),
      ),
      h("p", link(oldest), h("span.quiet", ` ${message}`)),
    ),
  );
}

function heading({ kind, namespace, name, state, queue }) {
  const place = [kind, namespace, queue && `queue ${queue}`].filter(Boolean).join(" · ");
  return h("div.row", h("h3.clip", name), h("span.quiet.clip", place), badge(state));
}

function answer({ summary, remedy, advice, state = "plain", holders = [], dependencies = [] }) {
  return [
    h(`p.answer.${state}`, summary),
    remedy && h("p", h("span.quiet", "What would help: "), remedy.message),
    advice && h("p", h("span.quiet", "Try: "), advice),
    holders.length > 0 && h("p", h("span.quiet", "Held by: "), holders.map((key, index) => [index > 0 && ", ", link(key)])),
    dependencies.map((sentence) => h("p.quiet", sentence)),
  ];
}

/** Keeps the rest of the address as it is when the link is followed. */
function link(workload) {
  const onclick = ({ target }) => {
    const address = new URLSearchParams(location.hash.slice(1));
    address.set("workload", workload);
    target.hash = address;
  };
  return h("a", { href: `#${new URLSearchParams({ workload })}`, onclick }, workload.split("/").pop());
}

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
