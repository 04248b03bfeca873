// alerts.js: alerts as a banner, as marks on the charts, and as a view of their own.
import { ask } from "./api.js";
import { card, el } from "./dom.js";
import { counted, dateTime, duration, period } from "./format.js";
import { DAY, HOUR, MINUTE, fixed } from "./span.js";
import { NEW_TABLE, changed, href, isPinned, selection, withoutSelection } from "./state.js";
import { moreRows, rowLimit } from "./table.js";

/**
 * @typedef {import("./span.js").Span} Span
 * @typedef {Record<"start" | "summary", string> & Record<"onset" | "end" | "outcome" | "description" |
 *   "command" | "query", string | null>} Alert
 */

const BANNER_ALERTS = 3;
const HISTORY = 90 * DAY;

/**
 * Those that concern the selection and fired at some time in `window`: the firing ones first.
 * @param {import("./api.js").Context} context
 * @param {{since: string, until: string}} window
 * @returns {Promise<Alert[]>}
 */
export async function askAlerts({ signal }, window) {
  return (await ask("alerts", changed(selection(["host-group", "host", "vm", "ev-name"]), window), signal)).alerts;
}

/** @param {Alert} alert */
export const onsetOf = (alert) => Date.parse(alert.onset ?? alert.start);

/**
 * @param {Alert[]} alerts
 * @param {Span} span
 * @returns {import("./charts.js").Mark[]}
 */
export function alertMarks(alerts, span) {
  return alerts.map((alert) => ({
    since: onsetOf(alert),
    fired: Date.parse(alert.start),
    until: alert.end ? Date.parse(alert.end) : span.until,
    text: alert.summary,
  }));
}

/**
 * The link that the alert's receivers got, but the window stays if it shows how the trouble began.
 * @param {Alert} alert
 * @param {Span} span
 */
function alertHref(alert, span) {
  const onset = onsetOf(alert);
  const showsOnset = span.since + 5 * MINUTE <= onset && onset < span.until && span.until - span.since <= 6 * HOUR;
  const link = changed(new URLSearchParams(alert.query ?? ""), showsOnset ? { since: null, until: null } : {});
  const changes = Object.fromEntries([...link.keys()].map((name) => [name, link.getAll(name)]));
  return href({ ...withoutSelection(), ...changes, ...NEW_TABLE, view: null });
}

/**
 * @param {Alert} alert
 * @param {Span} span
 * @param {boolean} inFull
 */
function alertRow(alert, span, inFull) {
  const start = Date.parse(alert.start);
  const when = alert.end
    ? `${dateTime(start)}, ${alert.outcome ?? "ended"} after ${duration((Date.parse(alert.end) - start) * 1e6)}`
    : `since ${dateTime(start)}`;
  return el(
    "div", { className: alert.end ? "alert" : "alert firing" },
    el("span", { className: "state" }, alert.end ? "ended" : "firing"),
    el("a", { href: alertHref(alert, span) }, alert.summary),
    el("span", { className: "faint" }, when),
    inFull && [alert.description && el("p", {}, alert.description), alert.command && el("code", {}, alert.command)],
  );
}

/**
 * @param {Alert[]} alerts
 * @param {Span} span
 */
export function alertBanner(alerts, span) {
  const others = alerts.length - BANNER_ALERTS;
  return alerts.length > 0 && el(
    "div", { className: "alerts" },
    alerts.slice(0, BANNER_ALERTS).map((alert) => alertRow(alert, span, isPinned("vm"))),
    others > 0 && el("a", { href: href({ view: "alerts", ...NEW_TABLE }) }, counted(others, "more alert")),
  );
}

/** @param {import("./api.js").Context} context */
export async function alertsView(context) {
  const { span } = context;
  const alerts = await askAlerts(context, fixed(span));
  if (!alerts.length) {
    const further = href(fixed({ since: span.now - HISTORY, until: span.now }));
    return [card(
      "empty", [el("h2", {}, "No alerts")],
      el("p", {}, `None fired for this selection from ${period(span.since, span.until)}.`),
      span.until - span.since < HISTORY &&
        el("p", { className: "actions" }, el("a", { className: "button", href: further }, "Look back 90 days")),
    )];
  }
  const rows = alerts.slice(0, rowLimit()).map((alert) => alertRow(alert, span, true));
  return [el("div", { className: "alerts" }, rows, moreRows(alerts.length - rows.length))];
}
