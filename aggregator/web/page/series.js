// series.js: which charts a selection has, and the reports that they are drawn from.
import { timeChart } from "./charts.js";
import { card, el, spacer } from "./dom.js";
import { duration, percent, seconds } from "./format.js";
import { histogramChart } from "./histogram.js";
import { VM_SELECTORS, current } from "./state.js";
import { narrowQuery, reportQuery } from "./span.js";

/**
 * @typedef {import("./api.js").Report} Report
 * @typedef {import("./api.js").Row} Row
 * @typedef {import("./charts.js").Measure} Measure
 * @typedef {{exits: Report, vms: Report, wakeups: Report | null}} Series
 */

const PARTS = { kernel: "kernel", vmm: "VMM", waiting: "waiting", throttled: "throttled", asleep: "asleep" };

/** Overhead and wake-ups are of whole VMs, whichever of their exits are selected. */
const isOfWholeVms = () => (current().get("event") ?? "vmexit") === "vmexit" &&
  !["ev-name", "class", "vcpu"].some((name) => current().has(name));

/**
 * @param {import("./api.js").Context} context
 * @returns {Promise<Series>}
 */
export async function askSeries({ ask, span }) {
  const steps = { "group-by": "quantum", "time-quantum": `${span.step}ms` };
  const isWhole = isOfWholeVms(), ofVms = "quantum,percent_overhead,percent_runq,percent_stopped";
  const fields = `${isWhole ? ofVms : "quantum"},mean_t,p99_t,rate,parts`;
  const [exits, other] = await Promise.all([
    ask("report", reportQuery(span, { ...steps, fields, histogram: "yes" })),
    // The selected exits may be new, and then have no rows for the time before, with which overhead is compared.
    ask("report", narrowQuery(VM_SELECTORS, span,
      { ...steps, ...(isWhole ? { event: "wakeup", fields: "quantum,mean_t,p99_t" } : { fields: ofVms }) })),
  ]);
  return isWhole ? { exits, vms: exits, wakeups: other } : { exits, vms: other, wakeups: null };
}

/**
 * @param {string} name
 * @param {string} field
 * @param {string} tint
 * @returns {Measure["lines"][0]}
 */
const line = (name, field, tint) => ({ name, tint, value: (row) => row[field] ?? null });

/**
 * The exit time in each second, by its parts as far as the data has them.
 * @param {Row[]} rows
 * @returns {Measure["lines"]}
 */
function partLines(rows) {
  const total = (/** @type {Row} */ row) => row.rate * row.mean_t;
  const isUnsplit = (/** @type {Row} */ row) => row.percent_kernel === null;
  /** @type {Measure["lines"]} */
  const parts = Object.entries(PARTS).map(([part, name]) =>
    ({ name, tint: part, value: (row) => (total(row) * row[`percent_${part}`]) / 100 }));
  /** @type {Measure["lines"][0]} */
  const rest = { name: "not split", tint: "unsplit", value: (row) => (isUnsplit(row) ? total(row) : 0) };
  return [...(rows.every(isUnsplit) ? [] : parts), ...(rows.some(rest.value) ? [rest] : [])];
}

/**
 * @param {Series} series
 * @returns {Record<string, Measure & {report: Report | null}>}
 */
function measures({ exits, vms, wakeups }) {
  const losses = [line("waiting for a CPU", "percent_runq", "waiting"), line("stopped", "percent_stopped", "second")]
    .filter(({ value }) => vms.rows.some(value));
  const mean = line("mean", "mean_t", "accent"), p99 = line("p99", "p99_t", "second");
  return {
    overhead: {
      report: vms, label: isOfWholeVms() ? "Overhead" : "Overhead of all exits", format: percent, most: 100,
      lines: [line("overhead", "percent_overhead", "accent"), ...losses],
    },
    parts: {
      report: exits, label: "Exit time in each second", format: seconds, lines: partLines(exits.rows), isStacked: true,
    },
    wakeup: { report: wakeups, label: "Wake-up delay", format: duration, lines: [mean, p99] },
    mean_t: { report: exits, label: "Mean exit latency", format: duration, lines: [mean] },
    p99_t: { report: exits, label: "99th percentile", format: duration, lines: [p99] },
  };
}

/**
 * None if the data lacks the measure.
 * @param {string} id
 * @param {Measure & {report: Report | null}} measure
 * @param {import("./span.js").Span} span
 * @param {import("./charts.js").Marks} marks
 */
function timeCard(id, measure, span, marks) {
  const { report, label, lines, format, isStacked } = measure;
  const last = report?.rows.map((row) => lines[0]?.value(row) ?? null).findLast((value) => value !== null) ?? null;
  if (!report || last === null) return [];
  const figure = [el("span", { className: "faint" }, "last"), el("b", { className: "figure" }, format(last))];
  const key = lines.map(({ name, tint }) => {
    const entry = el("span", {}, name);
    entry.style.setProperty("--tint", `var(--${tint})`);
    return entry;
  });
  return card(
    id, [el("h2", {}, label), spacer(), ...(isStacked ? [] : figure)],
    timeChart(measure, report.rows, { ...span, step: report.quantum_ns / 1e6 }, marks),
    lines.length > 1 && el("p", { className: "legend" }, key),
  );
}

/** @param {Row[]} rows */
function histogramCard(rows) {
  const early = rows.slice(0, Math.floor(rows.length / 4));
  const key = early.length > 0 && el("span", { className: "faint dashed" }, "first quarter");
  return card("histogram", [el("h2", {}, "Distribution"), spacer(), key], histogramChart(rows, early));
}

/**
 * @param {Series} series
 * @param {import("./span.js").Span} span
 * @param {import("./charts.js").Marks} marks
 * @returns {HTMLElement[]} The most telling first.
 */
export function chartCards(series, span, marks) {
  const sampled = series.exits.rows.filter((row) => row.histogram?.length);
  const overTime = Object.entries(measures(series)).flatMap(([id, measure]) => timeCard(id, measure, span, marks));
  return sampled.length ? [...overTime, histogramCard(sampled)] : overTime;
}
