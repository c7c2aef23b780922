// The header, and the panels of queues, workloads and events.

import { fill, find, h, show } from "./dom.js";
import { badge, colour, dot, duration, moment, number, percent, tint } from "./format.js";

const TONES = {
  "gang.placed": "Running",
  "pods.started": "Running",
  "stage.started": "Running",
  "gang.blocked": "Pending",
  "gang.reserved": "Pending",
  "gang.evicted": "Failed",
  "node.refused": "Failed",
  "edge.lost": "Failed",
};

export function showFigures({ floor, states }) {
  const figure = (name, value, aside, tone = "plain") =>
    h(`div.${value ? tone : "plain"}`, h("dt", name), h("dd", number(value), aside && h("small", aside)));
  const count = (...names) => names.reduce((sum, name) => sum + (states[name] ?? 0), 0);
  const use = floor.gpus && ` · ${Math.round((100 * floor.gpusUsed) / floor.gpus)}%`;
  fill(
    find("#figures"),
    figure("GPUs in use", floor.gpusUsed, `of ${number(floor.gpus)}${use || ""}`),
    figure("Nodes", floor.nodes, floor.nodesOut ? `${number(floor.nodesOut)} out` : ""),
    figure("Running", count("Running"), "", "Running"),
    figure("Waiting", count("Pending"), "", "Pending"),
    figure("Completed", count("Completed"), "", "Completed"),
    figure("Failed", count("Failed", "Rejected"), "", "Failed"),
  );
}

export function showQueues(queues) {
  for (const { row } of queues) colour(row.name);
  show(find("#queues .body"), queues, () =>
    queues.length ? queues.map(queueCard) : h("p.empty", "No queues, so no work is under a quota."),
  );
}

function queueCard({ row: { name, cohort, hold, admitted, pending, quotas }, bars }) {
  const flavors = new Set(quotas.map((quota) => quota.flavor));
  return h(
    "div.queue",
    { "--colour": colour(name) },
    h(
      "div.row",
      h("b.clip", dot(colour(name)), name),
      cohort && h("span.quiet.clip", cohort),
      h("span.quiet", `${number(admitted)} admitted · ${number(pending)} waiting`),
    ),
    hold && h("p.hold", hold),
    bars.map((bar) => quotaBar(bar, flavors.size > 1)),
  );
}

/** The track is the queue's own quota. Once it borrows, the track is its use, and the borrowed part is hatched. */
function quotaBar({ quota: { flavor, resource, used, nominal }, own, borrowed }, namesFlavor) {
  const label = namesFlavor ? `${flavor} ${resource.split("/").pop()}` : resource;
  return h(
    "div.quota",
    { title: `${resource} of flavor ${flavor}` },
    h("span.quiet.clip", label),
    h(
      "div.track",
      h("div.fill", { "--width": percent(own) }),
      h("div.borrowed", { "--from": percent(own), "--width": percent(borrowed) }),
    ),
    h("span.clip", used, h("span.quiet", ` / ${nominal}`)),
  );
}

export function showWorkloads({ rows, total, offset, size }, seconds, selected, change) {
  const waits = rows.map((row) => duration((row.startedAt ?? row.finishedAt ?? seconds) - row.arrivedAt));
  const page = (label, to) => h("button", { onclick: () => change({ offset: to }), disabled: to < 0 || to >= total }, label);
  show(find("#workloads .body"), [rows, total, offset, waits, selected], () => [
    h(
      "table",
      h("thead", h("tr", ["Name", "State", "Waits for", "Wait"].map((title) => h("th", title)))),
      h("tbody", rows.map((row, index) => workloadRow(row, waits[index], selected, change))),
    ),
    !total && h("p.empty", "No workloads match."),
    total > size &&
      h(
        "div.row.pages",
        page("Previous", offset - size),
        page("Next", offset + size),
        h("span.quiet", `${number(offset + 1)}–${number(offset + rows.length)} of ${number(total)}`),
      ),
  ]);
}

function workloadRow({ kind, namespace, name, state, queue, cause, reason }, wait, selected, change) {
  const key = `${kind}/${namespace}/${name}`;
  const link = h("a", { href: `#${new URLSearchParams({ workload: key })}` }, h("span.quiet", `${namespace}/`), name);
  const onclick = (event) => {
    event.preventDefault();
    change({ workload: key });
  };
  return h(
    "tr",
    { onclick, ariaCurrent: key === selected },
    h("td", { title: key }, dot(tint(key, queue)), link),
    h("td", badge(state)),
    h("td.quiet", { title: reason ?? "" }, cause),
    h("td", wait),
  );
}

/** An event that the reader has opened holds the feed still. */
export function showEvents(events, log, workload) {
  const body = find("#events .body");
  const about = find("#events .aside");
  if (body.querySelector("[open]") && about.textContent === workload) return;
  fill(about, workload);
  show(body, events, () => (events.length ? events.map((event) => eventLine(event, log)) : h("p.empty", "No events.")));
}

function eventLine(event, log) {
  const { type, time, trace, state } = event;
  const details = h("details", { ontoggle: () => fill(details.lastChild, JSON.stringify(event, null, 2)) });
  const href = trace && log.traceUrl.replace("{trace}", encodeURIComponent(trace));
  return fill(
    details,
    h(
      "summary.row",
      h("time", moment(log, Date.parse(time) / 1000 - log.start)),
      h(`b.${state ?? TONES[type] ?? "plain"}`, type),
      h("span.quiet.clip", subject(event)),
      href ? h("a", { href, target: "_blank", rel: "noreferrer" }, "trace") : h("span.quiet", trace?.slice(0, 8)),
    ),
    h("pre"),
  );
}

/** What it is about, and the word that says most of the rest. */
function subject({ object, gang, workload, key, node, queue, state, phase, stage, obstacle }) {
  const name = object?.metadata?.name ?? (gang ?? workload ?? key ?? node ?? queue ?? "").split("#")[0].split("/").pop();
  return [name, object?.kind ?? state ?? phase ?? stage ?? obstacle?.cause].filter(Boolean).join(" · ");
}
