// span.js: the window of time that the URL asks for, and the steps and ticks that divide it.
import { dayOfYear, rfc3339, timeOfDay } from "./format.js";
import { changed, current, selection } from "./state.js";

/**
 * @typedef {object} Span In milliseconds, by the server's clock.
 * @property {number} since
 * @property {number} until
 * @property {number} now
 * @property {number} step Of the charts.
 * @property {boolean} live More data is to come.
 */

export const MINUTE = 60e3, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const CHART_POINTS = 150;
// From this many hosts on, steps are ones that the store has rollups for.
const MANY_HOSTS = 100;

/** @type {Record<string, number>} */
const UNITS = { ms: 1, s: 1e3, m: MINUTE, h: HOUR, d: DAY, w: 7 * DAY };
const STEPS = [
  1, 10, 100, ...[1, 2, 5, 10, 20, 30].map((count) => count * 1e3),
  ...[1, 2, 5, 10, 20, 30].map((count) => count * MINUTE), ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
];

/**
 * @param {string} text "15m", "now", or a date and time.
 * @param {number} now
 */
export function instant(text, now) {
  if (text === "now") return now;
  if (/^(\d+(\.\d+)?(ms|[smhdw]))+$/.test(text)) {
    const parts = [...text.matchAll(/([\d.]+)(ms|[smhdw])/g)];
    return parts.reduce((ms, [, count, unit]) => ms - Number(count) * UNITS[unit], now);
  }
  // Date.parse() makes something of nearly any text, and takes a bare date for UTC.
  const ms = /^\d{4}-\d\d-\d\d/.test(text) ? Date.parse(text.length === 10 ? `${text}T00:00` : text) : NaN;
  if (Number.isNaN(ms)) throw new Error(`'${text}' is no time; give one such as 15m or 2026-01-01T14:05:00Z.`);
  return ms;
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
 * @returns {Span}
 */
export function readSpan(overview) {
  const now = Date.parse(overview.now);
  const sinceText = current().get("since");
  const asked = instant(current().get("until") ?? "now", now);
  // A store that is younger than the default window would leave most of each chart blank.
  const first = Date.parse(overview.data?.since ?? "");
  const since = sinceText ? instant(sinceText, now) : first > asked - HOUR && first < asked ? first : asked - HOUR;
  const until = since < now ? Math.min(asked, now) : asked;
  if (Math.max(0, since) >= until) throw new Error("The window ends before it starts; choose another.");

  const rollup = overview.hosts >= MANY_HOSTS && until - since > 10 * MINUTE ? MINUTE : 0;
  const step = roundStep(Math.max((until - since) / CHART_POINTS, overview.quantum_ns / 1e6, rollup));
  const isExact = sinceText?.includes("-");
  return { since: Math.max(0, isExact ? since : since - (since % step)), until, now, step, live: asked >= now };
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
 * At most about `most` times that are round on the local clock.
 * @param {Span} span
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
