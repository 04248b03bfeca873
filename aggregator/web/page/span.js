// span.js: the window of time that the URL asks for, and the steps and ticks that divide it.
import { ask } from "./api.js";
import { dayOfYear, rfc3339, timeOfDay } from "./format.js";
import { changed, selection } from "./state.js";

/**
 * @typedef {object} Span In milliseconds, by the server's clock.
 * @property {number} since
 * @property {number} until
 * @property {number} now
 * @property {number | null} at Where a diff is to split it.
 * @property {number} step Of the charts.
 * @property {boolean} live More data is to come.
 */

export const MINUTE = 60e3, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const CHART_POINTS = 150;
// From this many hosts on, steps are ones that the store has rollups for.
const MANY_HOSTS = 100;

const STEPS = [
  1, 10, 100, ...[1, 2, 5, 10, 20, 30].map((count) => count * 1e3),
  ...[1, 2, 5, 10, 20, 30].map((count) => count * MINUTE), ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
];

/**
 * @typedef {{ago_ns: number} | {time: string, has_zone: boolean} | null} ReadTime As the server has read it.
 * @typedef {Record<"since" | "until" | "at", ReadTime> & {offset: number}} Times
 */

/** @type {Times} */
export const NO_TIMES = { since: null, until: null, at: null, offset: 0 };

/** @param {number} ms */
const utcOffset = (ms) => -new Date(ms).getTimezoneOffset() * MINUTE;

/**
 * Has the server read the URL's times, with the offset from UTC that the browser has now.
 * @param {AbortSignal} signal
 * @returns {Promise<Times>}
 */
export async function askTimes(signal) {
  const given = new URLSearchParams([...selection(["since", "until", "at"])].filter(([, text]) => text));
  return given.size ? { offset: utcOffset(Date.now()), ...(await ask("times", given, signal)) } : NO_TIMES;
}

/**
 * @param {Times} times
 * @param {"since" | "until" | "at"} name
 * @param {number} now
 */
function instant(times, name, now) {
  const read = times[name];
  if (!read) return null;
  if ("ago_ns" in read) return now - read.ago_ns / 1e6;
  const ms = Date.parse(read.time);
  if (read.has_zone) return ms;
  // The browser's zone may have had another offset then.
  const shown = ms + times.offset;
  return shown - utcOffset(shown - utcOffset(ms));
}

/**
 * The shortest round step that is at least `least`.
 * @param {number} least
 */
export function roundStep(least) {
  return STEPS.find((step) => step >= least) ?? Math.ceil(least / DAY) * DAY;
}

/**
 * @param {import("./api.js").Overview} overview
 * @param {Times} times
 * @returns {Span} It is reversed if the URL's times are.
 */
export function readSpan(overview, times) {
  const now = Date.parse(overview.now);
  const asked = instant(times, "until", now) ?? now;
  // A store that is younger than the default window would leave most of each chart blank.
  const first = Date.parse(overview.data?.since ?? "");
  const since = instant(times, "since", now) ?? (first > asked - HOUR && first < asked ? first : asked - HOUR);
  // A quantum of only some hosts would end each chart in a false step, and give a link's receiver other numbers.
  const latest = [Date.parse(overview.complete_until), now].find((ms) => since < ms) ?? asked;
  const until = Math.max(0, Math.min(asked, latest));

  const rollup = overview.hosts >= MANY_HOSTS && until - since > 10 * MINUTE ? MINUTE : 0;
  const step = roundStep(Math.max((until - since) / CHART_POINTS, overview.quantum_ns / 1e6, rollup));
  const isExact = (times.since && "time" in times.since) || since >= until;
  const at = instant(times, "at", now);
  return { since: Math.max(0, isExact ? since : since - (since % step)), until, now, at, step, live: asked >= now };
}

/**
 * The whole seconds around two times of the API's, which has finer ones than a link.
 * @param {{since: string, until: string}} times
 */
export function around({ since, until }) {
  return { since: Math.floor(Date.parse(since) / 1e3) * 1e3, until: Math.ceil(Date.parse(until) / 1e3) * 1e3 };
}

/** @param {{since: number, until: number}} span */
export const fixed = ({ since, until }) => ({ since: rfc3339(since), until: rfc3339(until) });

/**
 * The parameters of a report on the selection in this span.
 * @param {Span} span
 * @param {import("./state.js").Changes} more
 */
export const reportQuery = (span, more) => changed(selection(), { ...fixed(span), ...more });

/**
 * The same, for a call that takes only some parameters of the selection.
 * @param {string[]} names
 * @param {{since: number, until: number}} span
 * @param {import("./state.js").Changes} more
 */
export const narrowQuery = (names, span, more = {}) => changed(selection(names), { ...fixed(span), ...more });

/**
 * At most about `most` times that are round on the local clock.
 * @param {{since: number, until: number}} span
 * @param {number} most
 */
export function ticks({ since, until }, most) {
  const step = roundStep(Math.max((until - since) / most, 1e3));
  const offset = new Date(since).getTimezoneOffset() * MINUTE;
  const result = [];
  for (let value = Math.ceil((since - offset) / step) * step + offset; value <= until; value += step) {
    result.push({ value, label: timeOfDay(value) === "00:00" ? dayOfYear(value) : timeOfDay(value) });
  }
  return result;
}
