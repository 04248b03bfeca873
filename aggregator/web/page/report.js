// report.js: the report's table, with its choice of grouping and columns.
import { apiUrl, ask } from "./api.js";
import { card, el, failure, footnotes, spacer, switcher } from "./dom.js";
import { reportQuery } from "./span.js";
import { NEW_TABLE, changed, current, drillHref, go, href, isPinned } from "./state.js";
import { describe, isMeasure, rowLimit, table } from "./table.js";

/**
 * @typedef {import("./api.js").Column} Column
 * @typedef {import("./api.js").Context} Context
 * @typedef {import("./api.js").Row} Row
 */

/** @param {import("./api.js").Overview} overview */
function nextKey(overview) {
  if (isPinned("vm")) return "ev_name";
  if (isPinned("host")) return "vm";
  const isNarrowed = current().has("host-group") || current().has("host") || current().has("vm");
  return overview.host_groups.length > 1 && !isNarrowed ? "host_group" : "host";
}

/**
 * @param {Context} context
 * @param {string} chosen
 */
function groupingSwitcher({ overview, columns }, chosen) {
  const labels = overview.label_keys.slice(0, 8).map((key) => `label:${key}`);
  const choices = ["host_group", "host", "vm", "vcpu", "ev_name", "class", ...labels].map((key) => ({
    text: describe(columns.report, key).header,
    href: href({ ...NEW_TABLE, "group-by": key }),
    chosen: key === chosen,
  }));
  return switcher("Group by", choices);
}

/**
 * @param {Column[]} measures
 * @param {Column[]} shown
 */
function columnChooser(measures, shown) {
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
  const measures = current().get("fields");
  const ofVms = keys.includes("vm") || keys.includes("vcpu");
  if (!measures) return ofVms ? "+vm_id" : null;
  if (measures.startsWith("+")) return measures;
  return [...(ofVms ? ["host", "vm", "vm_id"] : keys.includes("vm_id") ? ["vm"] : []), ...keys, measures].join();
}

/**
 * Whether two rows would look alike without their ids, which are too wide to show otherwise.
 * @param {Row[]} rows
 */
function hasNamesakes(rows) {
  const ids = new Map(rows.map((row) => [`${row.host}\0${row.vm}`, row.vm_id]));
  return rows.some((row) => ids.get(`${row.host}\0${row.vm}`) !== row.vm_id);
}

/** @param {Context} context */
export async function reportCard(context) {
  const { overview, columns, span, signal } = context;
  const groupBy = current().get("group-by") ?? nextKey(overview), keys = groupBy.split(",");
  const sort = current().get("sort") ?? (["ev_name", "class"].includes(groupBy) ? "sample" : "mean_t");
  const query = reportQuery(span, { "group-by": groupBy, sort, fields: fieldsFor(keys) });
  const heading = [el("h2", {}, "By"), groupingSwitcher(context, groupBy), spacer()];
  try {
    const limited = changed(query, { limit: String(rowLimit()) });
    /** @type {import("./api.js").Report} */
    const { rows, hidden_rows: hidden, notes } = await ask("report", limited, signal);
    const needsIds = keys.includes("vm_id") || hasNamesakes(rows);
    const isWanted = (/** @type {string} */ name) =>
      current().has("fields") || keys.includes(name) || rows.some((row) => row[name] !== null);
    const names = Object.keys(rows[0] ?? {}).filter((name) => (name === "vm_id" ? needsIds : isWanted(name)));
    const shown = names.map((name) => describe(columns.report, name));
    const csv = apiUrl("report", changed(query, { format: "csv" }));
    return card(
      "report",
      [...heading, columnChooser(columns.report.filter(isMeasure), shown),
        el("a", { className: "button", href: csv, download: "kvmstat.csv" }, "CSV")],
      table({ columns: shown, rows, sort, hidden, linked: keys.at(-1), link: drillHref }),
      footnotes(notes),
    );
  } catch (error) {
    const reset = el("a", { href: href({ ...NEW_TABLE, fields: null }) }, "Reset the table");
    return card("report", heading, failure(error), el("p", { className: "note" }, reset));
  }
}
