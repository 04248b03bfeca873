// explore.js: the main view: what fires, latency over time, the heat map and the table.
import { alertBanner, alertMarks, askAlerts } from "./alerts.js";
import { ask } from "./api.js";
import { histogramChart, timeChart } from "./charts.js";
import { card, el, failure, spacer } from "./dom.js";
import { nothingHere } from "./empty.js";
import { amount, cell, counted, duration, period } from "./format.js";
import { heatCard } from "./heatmap.js";
import { reportCard } from "./report.js";
import { around, fixed, reportQuery } from "./span.js";
import { href } from "./state.js";

/**
 * @typedef {import("./api.js").Context} Context
 * @typedef {import("./api.js").Report} Report
 */

/**
 * @param {Report} report
 * @param {import("./span.js").Span} span
 */
function coverageLine({ coverage, total, idle_left_out: idle }, span) {
  const { hosts_known: known, hosts_reporting: reporting, missing_quanta: missing, lost_events: lost } = coverage;
  const { since, until } = around(coverage);
  const fit = el("a", { href: href(fixed({ since, until })) }, "Fit the window to the data");
  const fact = (/** @type {string} */ text, isTrouble = false) =>
    el("span", { className: isTrouble ? "warn" : "" }, text);
  return el(
    "p", { id: "coverage" },
    fact(period(since, until)),
    fact(`${cell(reporting, "count")} of ${counted(known, "host")} reporting`, reporting < known),
    missing > 0 && fact(counted(missing, "missing quantum", "missing quanta"), true),
    lost > 0 && fact(counted(lost, "lost event"), true),
    fact(`${amount(total.sample)} exits${idle ? ", idle ones left out" : ""}`),
    until - since < (span.until - span.since) / 2 && el("span", {}, fit),
  );
}

/**
 * @param {Report} report
 * @param {import("./span.js").Span} span
 * @param {import("./charts.js").Mark[]} marks
 */
function charts({ rows }, span, marks) {
  const measures = [
    { label: "Mean exit latency", field: "mean_t", tint: "accent" },
    { label: "99th percentile", field: "p99_t", tint: "second" },
  ];
  const overTime = measures.map((measure) => {
    const latest = el("b", { className: "figure" }, duration(rows[rows.length - 1][measure.field]));
    const heading = [el("h2", {}, measure.label), spacer(), el("span", { className: "faint" }, "last"), latest];
    return card(measure.field, heading, timeChart(measure, rows, span, marks));
  });
  const early = rows.slice(0, Math.floor(rows.length / 4));
  const key = early.length > 0 && el("span", { className: "faint dashed" }, "first quarter of the window");
  const histogram = card("histogram", [el("h2", {}, "Distribution"), spacer(), key], histogramChart(rows, early));
  return el("div", { className: "charts" }, overTime, histogram);
}

/** @param {Context} context */
export async function exploreView(context) {
  const { span, signal } = context;
  const query = reportQuery(span, {
    "group-by": "quantum", "time-quantum": `${span.step}ms`, fields: "quantum,mean_t,p99_t,rate", histogram: "yes",
  });
  const [heat, series, report, alerts] = await Promise.all([
    heatCard(context),
    /** @type {Promise<Report>} */ (ask("report", query, signal)),
    reportCard(context),
    askAlerts(context, fixed(span)).catch(failure),
  ]);
  const banner = Array.isArray(alerts) ? alertBanner(alerts, span) : alerts;
  if (!series.rows.length) return [banner, nothingHere(context, series)];
  const marks = Array.isArray(alerts) ? alertMarks(alerts, span) : [];
  const step = series.quantum_ns / 1e6;
  return [coverageLine(series, span), banner, charts(series, { ...span, step }, marks), heat, report];
}
