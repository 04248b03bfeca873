// alerts.js: alerts as a banner, as marks on the charts, and as a view of their own.
import { unlessUnreachable } from "./api.js";
import { card, el, keyed } from "./dom.js";
import { counted, dateTime, dateTimeZone, duration, period } from "./format.js";
import { DAY, HOUR, MINUTE, fixed, narrowQuery } from "./span.js";
import { NEW_TABLE, VM_SELECTORS, changed, current, href, withoutSelection } from "./state.js";
import { moreRows, rowLimit } from "./table.js";

/**
 * @typedef {import("./api.js").Context} Context
 * @typedef {import("./span.js").Span} Span
 * @typedef {Record<"id" | "kind" | "start" | "summary", string> & Record<"onset" | "end" | "outcome" | "rule" |
 *   "severity" | "event" | "description" | "command" | "query", string | null>} Alert
 */

export const ALERT_FILTERS = [...VM_SELECTORS, "ev-name"];
const BANNER_ALERTS = 3;
const HISTORY = 90 * DAY;

/**
 * Those that concern the selection and fired at some time in the window: the firing ones first.
 * @param {Context} context
 * @returns {Promise<Alert[]>}
 */
export async function askAlerts({ ask, span }) {
  const until = span.live ? Math.max(span.now, span.until) : span.until;
  return (await ask("alerts", narrowQuery(ALERT_FILTERS, { ...span, until }))).alerts;
}

/**
 * A link outlives its alert, and then still shows the selection.
 * @param {Context["ask"]} ask
 * @returns {Promise<Alert | null>}
 */
export async function askLinkedAlert(ask) {
  const id = current().get("alert");
  return id ? ask("alerts", new URLSearchParams({ id })).then(({ alerts }) => alerts[0], unlessUnreachable) : null;
}

/** @param {Alert} alert */
export const onsetOf = (alert) => Date.parse(alert.onset ?? alert.start);

/**
 * @param {Alert[]} alerts
 * @param {Span} span
 * @returns {import("./charts.js").Marks["alerts"]}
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
  return href({ ...withoutSelection(), ...changes, ...NEW_TABLE, alert: alert.id, view: alert.event ? null : "hosts" });
}

/**
 * @param {Alert} alert
 * @param {Span} span
 * @param {boolean} inFull
 */
function alertRow(alert, span, inFull) {
  const start = Date.parse(alert.start), since = dateTimeZone(start);
  const when = alert.end
    ? `${since}, ${alert.outcome ?? "ended"} after ${duration((Date.parse(alert.end) - start) * 1e6)}`
    : `since ${since}`;
  const facts = Object.entries({ kind: alert.kind, rule: alert.rule, onset: dateTime(onsetOf(alert)), id: alert.id });
  return keyed(alert.id, el(
    "div", { className: alert.end ? "alert" : `alert firing ${alert.severity === "warning" ? "warning" : ""}` },
    el("span", { className: "state" }, [alert.end ? "ended" : "firing", alert.severity].filter(Boolean).join(" · ")),
    el("a", { href: alertHref(alert, span) }, alert.summary),
    el("span", { className: "faint when" }, when),
    inFull && [
      alert.description && el("p", { className: "description" }, alert.description),
      el("p", { className: "facts" }, facts.map(([name, fact]) => fact && el("span", {}, `${name} ${fact}`))),
      alert.command && el("code", {}, alert.command),
    ],
  ));
}

/**
 * The alert whose link was followed comes first, and in full.
 * @param {Context} context
 * @param {Alert[]} [alerts]
 */
export function alertBanner({ alert: linked, span }, alerts = []) {
  const others = alerts.filter(({ id }) => id !== linked?.id), hidden = others.length - BANNER_ALERTS;
  const isGone = current().has("alert") && !linked;
  return (current().has("alert") || others.length > 0) && el(
    "div", { id: "alerts", className: "alerts" },
    isGone && el("p", { className: "warn" }, `No alert with the id ${current().get("alert")} is stored.`),
    linked && alertRow(linked, span, true),
    others.slice(0, BANNER_ALERTS).map((alert) => alertRow(alert, span, false)),
    hidden > 0 && el("a", { href: href({ view: "alerts", ...NEW_TABLE }) }, counted(hidden, "more alert")),
  );
}

/** @param {Context} context */
export async function alertsView(context) {
  const { span } = context;
  const alerts = await askAlerts(context);
  if (!alerts.length) {
    const further = href(fixed({ since: span.now - HISTORY, until: span.now }));
    return { content: [card(
      "empty", [el("h2", {}, "No alerts")],
      el("p", {}, `None fired for this selection from ${period(span.since, span.until)}.`),
      span.until - span.since < HISTORY &&
        el("p", { className: "actions" }, el("a", { className: "button", href: further }, "Look back 90 days")),
    )] };
  }
  const rows = alerts.slice(0, rowLimit()).map((alert) => alertRow(alert, span, true));
  return { content: [el("div", { id: "alerts", className: "alerts" }, rows, moreRows(alerts.length - rows.length))] };
}
