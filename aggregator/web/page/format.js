// format.js: numbers and times as people read them. Times are milliseconds, in the browser's zone.

/** @typedef {[size: number, suffix: string][]} Scale */
/** @type {Scale} */
const DURATIONS = [[1, "ns"], [1e3, "µs"], [1e6, "ms"], [1e9, "s"], [60e9, "min"], [3600e9, "h"], [86400e9, "d"]];
/** @type {Scale} */
const AMOUNTS = [[1, ""], [1e3, "k"], [1e6, "M"], [1e9, "G"], [1e12, "T"]];
/** @type {Scale} */
const BYTES = [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"]];

const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const MONTH_AND_DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const SIGNED = new Intl.NumberFormat("en", {
  signDisplay: "exceptZero", minimumFractionDigits: 1, maximumFractionDigits: 1,
});
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/**
 * @param {number} number
 * @param {Scale} scale
 */
function scaled(number, scale) {
  const [size, suffix] = scale.findLast(([least]) => Math.abs(number) >= least * 0.9995) ?? scale[0];
  return `${THREE_DIGITS.format(number / size)} ${suffix}`.trimEnd();
}

/** @param {number} ns */
export const duration = (ns) => scaled(ns, DURATIONS);
/** @param {number} ns Never in minutes, in which an axis has no round ticks. */
export const seconds = (ns) => scaled(ns, DURATIONS.filter(([size]) => size <= 1e9));
/** @param {number} number */
export const amount = (number) => scaled(number, AMOUNTS);
/** @param {number} number */
export const percent = (number) => `${THREE_DIGITS.format(number)}%`;
/**
 * What is new has a ratio of thousands, whose digits mean nothing.
 * @param {number} ratio
 */
export const times = (ratio) => (ratio > 100 ? "×100+" : `×${ratio.toFixed(ratio < 9.95 ? 1 : 0)}`);

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun, plural = `${noun}s`) {
  return `${WHOLE.format(count)} ${count === 1 ? noun : plural}`;
}

/**
 * "2026-01-01T14:05:00", as a datetime-local field holds it.
 * @param {number} ms
 */
export function localIso(ms) {
  return new Date(ms - new Date(ms).getTimezoneOffset() * 60e3).toISOString().slice(0, 19);
}

/** @param {number} ms */
export const dateTime = (ms) => localIso(ms).replace("T", " ").replace(/:00$/, "");
/** @param {number} ms */
export const timeOfDay = (ms) => dateTime(ms).slice(11);
/** @param {number} ms */
export const dayOfYear = (ms) => MONTH_AND_DAY.format(ms);
/** @param {number} ms */
export const rfc3339 = (ms) => new Date(ms).toISOString().replace(".000Z", "Z");

/**
 * "2026-01-01 14:05 to 15:05 CET"
 * @param {number} since
 * @param {number} until
 */
export function period(since, until) {
  const sameDay = localIso(since).slice(0, 10) === localIso(until).slice(0, 10);
  return `${dateTime(since)} to ${sameDay ? timeOfDay(until) : dateTime(until)} ${zone(until)}`;
}

const ZONE = new Intl.DateTimeFormat(undefined, { timeZoneName: "short" });
/** @param {number} ms */
export function zone(ms) {
  return ZONE.formatToParts(ms).find((part) => part.type === "timeZoneName")?.value ?? "";
}

/** @param {number} ms */
export const dateTimeZone = (ms) => `${dateTime(ms)} ${zone(ms)}`;

/**
 * "3600 CET", as the server takes a zone. It allows only short names without a colon.
 * @param {number} ms
 */
export function zoneHeader(ms) {
  return `${-60 * new Date(ms).getTimezoneOffset()} ${zone(ms).replace("−", "-").replace(/[^A-Za-z0-9+-]/g, "")}`;
}

/**
 * "12 s", "4 min", "3 h"
 * @param {number} ms
 */
export function age(ms) {
  const [size, suffix] = DURATIONS.findLast(([least]) => least >= 1e9 && ms * 1e6 >= 2 * least) ?? [1e9, "s"];
  return `${Math.max(0, Math.floor((ms * 1e6) / size))} ${suffix}`;
}

/** @type {Record<string, (number: number) => string>} */
const BY_UNIT = {
  count: (number) => WHOLE.format(number),
  amount,
  duration,
  percent: (number) => `${number.toFixed(2)}%`,
  change: (number) => `${SIGNED.format(number)}%`,
  bytes: (number) => scaled(number, BYTES),
};

/**
 * @param {unknown} value As the API gives it.
 * @param {string} unit From the API's table of columns.
 */
export function cell(value, unit) {
  if (value === null || value === undefined) return "–";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.join(", ");
  if (typeof value === "object") return Object.entries(value).map((pair) => pair.join("=")).join(", ");
  if (unit === "time") return dateTime(Date.parse(String(value)));
  return typeof value === "number" && unit in BY_UNIT ? BY_UNIT[unit](value) : String(value);
}
