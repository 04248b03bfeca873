// report.js: the report's table, with its choice of grouping and columns.
import { apiUrl, asFailure, footnotes } from "./api.js";
import { card, el, spacer } from "./dom.js";
import { keyChooser } from "./forms.js";
import { namesakes } from "./names.js";
import { reportQuery } from "./span.js";
import { NEW_TABLE, changed, current, drillHref, go, href, isPinned } from "./state.js";
import { describe, isMeasure, moreRows, rowLimit, table } from "./table.js";

/**
 * @typedef {import("./api.js").Column} Column
 * @typedef {import("./api.js").Context} Context
 * @typedef {import("./api.js").Row} Row
 */

const KEYS = ["host_group", "host", "vm", "vcpu", "ev_name", "class", "wait"];
const GIVEN_NAME = "vm_label:name";
const MEASURES = "time,percent_time,percent_overhead,mean_t,p99_t,max_t,sample,mostly";

/**
 * @param {import("./api.js").Overview} overview
 * @param {import("./explore.js").Depth} depth
 */
function nextKey(overview, depth) {
  if (depth !== "host") return depth;
  const isNarrowed = current().has("host-group") || current().has("host") || current().has("vm");
  return overview.host_groups.length > 1 && !isNarrowed ? "host_group" : "host";
}

/** @param {string[]} keys A table of waits has columns of its own. */
const isOfWaits = (keys) => keys.some((key) => key.startsWith("wait"));

/**
 * The raw sums, which have no header but their name, are offered only where the URL has asked for them.
 * @param {Column[]} known
 * @param {Column[]} shown
 */
function columnChooser(known, shown) {
  const measures = known.filter((each) => isMeasure(each) && (each.header !== each.name || shown.includes(each)));
  const boxes = measures.map((column) =>
    el("input", { type: "checkbox", value: column.name, checked: shown.includes(column) }));
  const apply = () => go(href({ fields: boxes.filter((box) => box.checked).map((box) => box.value).join() || null }));
  const choices = measures.map(({ header, help }, index) => el("label", { title: help }, boxes[index], header));
  return el(
    "details", { id: "columns", className: "menu" },
    el("summary", {}, "Columns"),
    el("div", {}, choices, el("button", { onclick: apply }, "Apply")),
  );
}

/**
 * The `fields` of the URL are measures, so that they outlast a change of grouping.
 * @param {string[]} keys
 */
function fieldsFor(keys) {
  if (isOfWaits(keys)) return null;
  const given = current().get("fields") ?? "+", isOfReasons = keys.includes("ev_name") || keys.includes("class");
  const usual = isOfReasons || keys.includes("vcpu") ? MEASURES.replace("percent_overhead,", "") : MEASURES;
  const ofVms = keys.includes("vm") || keys.includes("vcpu") ? ["host", "vm", GIVEN_NAME, "vm_id", "pid"] : [];
  const names = [...ofVms, ...(keys.includes("vm_id") ? ["vm", "pid"] : []), ...keys];
  const measures = given.startsWith("+") ? `${usual},${given.slice(1)}` : given;
  return [...new Set([...names, ...measures.split(",")])].filter(Boolean).join();
}

/**
 * One halt outweighs a million exits, so the rows of idle exits are left out until the reader asks for them.
 * @param {string[]} keys
 */
function idleChoice(keys) {
  const hasIdleRows = keys.includes("ev_name") || keys.includes("class");
  if (!hasIdleRows || ["ev-name", "class", "no-idle"].some((name) => current().has(name))) return {};
  const isShown = current().has("idle"), target = href({ idle: isShown ? null : "yes" });
  return {
    hidesIdle: !isShown,
    toggle: el("a", { id: "idle", className: "button", href: target }, `${isShown ? "Hide" : "Show"} idle exits`),
  };
}

/**
 * @param {Column[]} known
 * @param {Row[]} rows
 * @param {string[]} keys
 * @param {boolean} needsIds They are too wide to show unless two rows would look alike.
 */
function shownColumns(known, rows, keys, needsIds) {
  /** @param {string} name */
  const isWanted = (name) => {
    if (keys.includes(name)) return true;
    if ((name === "host" && isPinned("host")) || (["vm_id", "pid"].includes(name) && !needsIds)) return false;
    return (current().get("fields") ?? "").includes(name) || rows.some((row) => row[name] !== null);
  };
  return Object.keys(rows[0] ?? {}).filter(isWanted).map((name) => describe(known, name));
}

/**
 * Idle exits are shown after all where there are no others.
 * @param {Context} context
 * @param {URLSearchParams} wanted
 * @param {boolean} [hidesIdle]
 * @returns {Promise<import("./api.js").Report & {query: URLSearchParams}>}
 */
async function askRows(context, wanted, hidesIdle) {
  const query = changed(wanted, hidesIdle ? { "no-idle": "yes" } : {});
  const report = await context.ask("report", changed(query, { limit: String(rowLimit()) }));
  return hidesIdle && !report.rows.length ? askRows(context, wanted) : { ...report, query };
}

/**
 * The rows that take the most time come first. By their mean, those would be the VMs and reasons with the least to do.
 * @param {Context} context
 * @param {import("./explore.js").Depth} depth
 */
export async function reportCard(context, depth) {
  const { overview, columns, span } = context;
  const groupBy = current().get("group-by") ?? nextKey(overview, depth), keys = groupBy.split(",");
  const sort = current().get("sort") ?? "time";
  const { hidesIdle, toggle } = idleChoice(keys);
  const wanted = reportQuery(span, { "group-by": groupBy, sort, fields: fieldsFor(keys) });
  const [chooser, answer] = await Promise.all([
    keyChooser(context, "Group by", KEYS, groupBy, (key) => ({ ...NEW_TABLE, "group-by": key })),
    askRows(context, wanted, hidesIdle).catch(asFailure),
  ]);
  const heading = [el("h2", {}, "By"), ...chooser, spacer()];
  if (answer instanceof HTMLElement) {
    const reset = el("a", { href: href({ ...NEW_TABLE, fields: null }) }, "Reset the table");
    return card("report", heading, answer, el("p", { className: "note" }, reset));
  }
  const { rows, hidden_rows: hidden, notes, query } = answer;
  const hasNamesake = namesakes(rows);
  const shown = shownColumns(columns.report, rows, keys, rows.some(hasNamesake));
  /** @param {Row} row A VM without an id gets another pid when it restarts, so a link names that only where it must. */
  const link = ({ [GIVEN_NAME]: given, ...row }) =>
    drillHref({ ...row, pid: hasNamesake(row) && row.pid, ...(keys.includes(GIVEN_NAME) && { [GIVEN_NAME]: given }) });
  const isAllIdle = hidesIdle && !query.has("no-idle");
  const csv = apiUrl("report", changed(query, { format: "csv" }));
  return card(
    "report",
    [...heading, !isAllIdle && toggle, !isOfWaits(keys) && columnChooser(columns.report, shown),
      el("a", { className: "button", href: csv, download: "kvmstat.csv" }, "CSV")],
    table({ columns: shown, rows, sort, linked: keys.at(-1), link }),
    moreRows(hidden),
    footnotes(notes),
  );
}
