// series.js: which charts a selection has, and the reports that they are drawn from.
import { timeChart } from "./charts.js";
import { card, el, spacer } from "./dom.js";
import { duration, percent } from "./format.js";
import { histogramChart } from "./histogram.js";
import { VM_SELECTORS, current } from "./state.js";
import { narrowQuery, reportQuery } from "./span.js";

/**
 * @typedef {import("./api.js").Report} Report
 * @typedef {import("./api.js").Row} Row
 * @typedef {import("./charts.js").Measure} Measure
 * @typedef {{exits: Report, wakeups: Report | null}} Series
 */

const PARTS = { kernel: "kernel", vmm: "VMM", waiting: "waiting", throttled: "throttled", asleep: "asleep" };

/** Overhead and wake-ups are of whole VMs, so they say nothing about some of their exits. */
const isOfWholeVms = () => (current().get("event") ?? "vmexit") === "vmexit" &&
  !["ev-name", "class", "vcpu"].some((name) => current().has(name));

/**
 * @param {import("./api.js").Context} context
 * @returns {Promise<Series>}
 */
export async function askSeries({ ask, span }) {
  const steps = { "group-by": "quantum", "time-quantum": `${span.step}ms` };
  const fields = `quantum,mean_t,p99_t,rate,parts${isOfWholeVms() ? ",percent_overhead,percent_stopped" : ""}`;
  const [exits, wakeups] = await Promise.all([
    ask("report", reportQuery(span, { ...steps, fields, histogram: "yes" })),
    isOfWholeVms()
      ? ask("report", narrowQuery(VM_SELECTORS, span, { ...steps, event: "wakeup", fields: "quantum,mean_t,p99_t" }))
      : null,
  ]);
  return { exits, wakeups };
}

/**
 * @param {string} name
 * @param {string} field
 * @param {string} tint
 * @returns {Measure["lines"][0]}
 */
const line = (name, field, tint) => ({ name, tint, value: (row) => row[field] ?? null });

/**
 * @param {Row[]} rows
 * @returns {Record<string, Measure>}
 */
function measures(rows) {
  const stops = rows.some((row) => row.percent_stopped > 0) ? [line("stopped", "percent_stopped", "second")] : [];
  /** @type {Measure["lines"]} */
  const parts = Object.entries(PARTS).map(([part, name]) => ({
    name, tint: part,
    value: (row) => (row.percent_kernel === null ? null : (row.rate * row.mean_t * row[`percent_${part}`]) / 100),
  }));
  const mean = line("mean", "mean_t", "accent"), p99 = line("p99", "p99_t", "second");
  return {
    overhead: {
      label: "Overhead", format: percent, most: 100, lines: [line("overhead", "percent_overhead", "accent"), ...stops],
    },
    parts: { label: "Exit time in each second", format: duration, lines: parts, isStacked: true },
    wakeup: { label: "Wake-up delay", format: duration, lines: [mean, p99] },
    mean_t: { label: "Mean exit latency", format: duration, lines: [mean] },
    p99_t: { label: "99th percentile", format: duration, lines: [p99] },
  };
}

/**
 * None if the data lacks the measure.
 * @param {string} id
 * @param {Measure} measure
 * @param {Report | null} report
 * @param {import("./span.js").Span} span
 * @param {import("./charts.js").Marks} marks
 */
function timeCard(id, measure, report, span, marks) {
  const { label, lines, format, isStacked } = measure;
  const last = report?.rows.map(lines[0].value).findLast((value) => value !== null) ?? null;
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
export function chartCards({ exits, wakeups }, span, marks) {
  const sampled = exits.rows.filter((row) => row.histogram?.length);
  const overTime = Object.entries(measures(exits.rows)).flatMap(([id, measure]) =>
    timeCard(id, measure, id === "wakeup" ? wakeups : exits, span, marks));
  return sampled.length ? [...overTime, histogramCard(sampled)] : overTime;
}
