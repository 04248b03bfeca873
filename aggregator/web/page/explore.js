// explore.js: the main view: what fires and why, the charts, the heat map, the table and the slowest exits.
import { alertBanner, alertMarks, askAlerts } from "./alerts.js";
import { asFailure, unlessUnreachable } from "./api.js";
import { askChanges, changeList } from "./changes.js";
import { el } from "./dom.js";
import { nothingHere } from "./empty.js";
import { findingsCards } from "./findings.js";
import { amount, cell, counted, period } from "./format.js";
import { askHeat, heatCard } from "./heatmap.js";
import { reportCard } from "./report.js";
import { askSeries, chartCards } from "./series.js";
import { slowExits } from "./slow.js";
import { around, fixed } from "./span.js";
import { current, href, isPinned } from "./state.js";
import { aboutVm, askVms, vmNamer } from "./tenants.js";

/**
 * @typedef {import("./api.js").Context} Context
 * @typedef {"host" | "vm" | "ev_name"} Depth The next thing to tell apart on the way down.
 */

// More charts than fit in a row would push the heat map off the screen, so the others go below it.
const ONE_ROW = 4, ABOVE_HEAT = 3;

/**
 * @param {import("./api.js").Report} report
 * @param {import("./span.js").Span} span
 */
function coverageLine({ coverage, total, idle_left_out: idle }, span) {
  const { hosts_known: known, hosts_reporting: reporting, missing_quanta: missing, lost_events: lost } = coverage;
  const { since, until } = around(coverage);
  const fit = el("a", { href: href(fixed({ since, until })) }, "Fit the window to the data");
  const exits = `${amount(total.sample)} exits${idle ? ", idle ones left out" : ""}`;
  const fact = (/** @type {string} */ text, isTrouble = false) =>
    el("span", { className: isTrouble ? "warn" : "" }, text);
  return el(
    "p", { id: "coverage", className: "facts" },
    fact(period(since, until)),
    fact(`${cell(reporting, "count")} of ${counted(known, "host")} reporting`, reporting < known),
    missing > 0 && fact(counted(missing, "missing quantum", "missing quanta"), true),
    lost > 0 && fact(counted(lost, "lost event"), true),
    fact(idle && !total.sample ? "only idle exits" : exits),
    until - since < (span.until - span.since) / 2 && el("span", {}, fit),
  );
}

const isOfFewVms = () => isPinned("host") || isPinned("vm") || current().has("vm-label");

/**
 * A name is not yet one VM: only the server knows how many have it.
 * @param {Promise<import("./tenants.js").Vm[] | null>} vms
 * @returns {Promise<Depth>}
 */
async function depthOf(vms) {
  if (isPinned("vm")) return ((await vms)?.length ?? 0) > 1 ? "vm" : "ev_name";
  return isOfFewVms() ? "vm" : "host";
}

/** @param {import("./heatmap.js").Heat | HTMLElement | null} heat */
const worseRows = (heat) => (heat && "rows" in heat ? heat.rows.filter((row) => row.worse) : []);

/**
 * @param {string} id
 * @param {HTMLElement[]} cards
 */
const chartRow = (id, cards) => cards.length > 0 && el("div", { id, className: "charts" }, cards);

/**
 * @param {Context} context
 * @returns {Promise<import("./api.js").Drawing>}
 */
export async function exploreView(context) {
  const { span, later } = context;
  const askedVms = isOfFewVms() ? askVms(context) : Promise.resolve(null);
  // The list of changes tells of a failure.
  const knownVms = askedVms.catch(unlessUnreachable), askedDepth = depthOf(knownVms);
  const [depth, heat, ofWholeVm, series, table, alerts, vms, changes] = await Promise.all([
    askedDepth,
    askedDepth.then((level) => askHeat(context, level).catch(asFailure)),
    // Waiting for a CPU after a halt belongs to no reason, so only the VM's own row shows it.
    askedDepth.then((level) => (level === "ev_name" ? askHeat(context, "vm").catch(unlessUnreachable) : null)),
    askSeries(context),
    askedDepth.then((level) => reportCard(context, level)),
    askAlerts(context).catch(asFailure),
    knownVms,
    askedVms.then((list) => askChanges(context, list)).catch(asFailure),
  ]);
  const { exits } = series, dataUntil = exits.coverage.until;
  const banner = Array.isArray(alerts) ? alertBanner(context, alerts) : alerts;
  if (!exits.rows.length && !exits.idle_left_out) return { content: [banner, nothingHere(context, exits)], dataUntil };

  const marks = {
    alerts: Array.isArray(alerts) ? alertMarks(alerts, span) : [], changes: Array.isArray(changes) ? changes : [],
  };
  const charts = chartCards(series, span, marks), above = charts.length > ONE_ROW ? ABOVE_HEAT : ONE_ROW;
  const content = [
    coverageLine(exits, span),
    depth === "ev_name" && vms?.length === 1 && aboutVm(vms[0]),
    banner,
    findingsCards(context, depth, [heat, ofWholeVm].map(worseRows).find((rows) => rows.length) ?? []),
    chartRow("first-charts", charts.slice(0, above)),
    Array.isArray(changes) ? changeList(changes) : changes,
    exits.total.sample > 0 && heatCard(heat, depth, vmNamer(vms ?? [])),
    chartRow("more-charts", charts.slice(above)),
    table,
    later("slow-body", () => slowExits(context)),
  ];
  return { content, dataUntil };
}
