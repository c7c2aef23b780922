// Numbers, times and colours, as every panel shows them.

import { h } from "./dom.js";

const PALETTE = ["#4cc2ff", "#b392ff", "#3ddc97", "#ffa657", "#ff7eb6", "#e3d866", "#5eead4", "#8ea2ff", "#b5e06c"];
const UNITS = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];
const colours = new Map();

/** A name keeps its colour for as long as the page is open. */
export function colour(name) {
  if (!colours.has(name)) colours.set(name, PALETTE[colours.size % PALETTE.length]);
  return colours.get(name);
}

/** Work has its queue's colour, or else its namespace's. In `default` that would be one for all, so each has its own. */
export function tint(key, queue) {
  const namespace = key.split("/")[1];
  if (queue || namespace !== "default") return colour(queue || `/${namespace}`);
  return PALETTE[[...key].reduce((hash, letter) => (hash * 31 + letter.charCodeAt()) % 65521, 0) % PALETTE.length];
}

export const dot = (shade) => h("i.dot", { "--colour": shade });
export const badge = (state) => h(`span.state.${state}`, state);
export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });
export const percent = (share) => `${100 * share}%`;

/** In its two largest units: `1h 30m`. */
export function duration(seconds) {
  const whole = Math.round(seconds);
  const largest = UNITS.findIndex(([, size]) => whole >= size);
  if (largest < 0) return "0s";
  const terms = UNITS.map(([unit, size], index) => [Math.floor((whole % (UNITS[index - 1]?.[1] ?? Infinity)) / size), unit]);
  return terms.slice(largest, largest + 2).filter(([count]) => count).map((term) => term.join("")).join(" ");
}

/** A moment of the log. A simulation's clock starts at 0, and has no time of day. */
export function moment(log, seconds) {
  if (!log.start) return duration(seconds);
  const date = new Date(1000 * (log.start + seconds));
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  return date.toLocaleTimeString([], { ...day, hourCycle: "h23" });
}
