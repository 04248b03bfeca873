// table.js: rows of any answer as a sortable table, by the API's description of their columns.
import { el } from "./dom.js";
import { cell, counted } from "./format.js";
import { current, href } from "./state.js";

/**
 * @typedef {import("./api.js").Column} Column
 * @typedef {import("./api.js").Row} Row
 */

const PAGE_ROWS = 50;

export const rowLimit = () => Math.max(0, Math.floor(Number(current().get("limit")))) || PAGE_ROWS;

/** @param {number} hidden */
export function moreRows(hidden) {
  const more = el("a", { id: "more", href: href({ limit: String(rowLimit() * 4) }) }, "Show more");
  return hidden > 0 && el("p", { className: "note" }, `${counted(hidden, "more row")}. `, more);
}

/** @param {Column} column */
export const isMeasure = ({ unit }) => !["text", "id", "time", "clock"].includes(unit);

/**
 * @param {Column[]} known
 * @param {string} name
 * @returns {Column}
 */
export function describe(known, name) {
  const label = { name, header: name.replace(/^label:/, ""), unit: "text", help: "" };
  return known.find((column) => column.name === name) ?? label;
}

/**
 * The first key of a `sort` parameter, read as the server reads it.
 * @param {string} sort
 * @param {Column[]} columns
 */
function readOrder(sort, columns) {
  const [, name, direction] = /^(.*?)(?::(asc|desc))?$/s.exec(sort.split(",")[0]) ?? [];
  return { name, descending: direction ? direction === "desc" : isMeasure(describe(columns, name)) };
}

/**
 * For answers that the server does not sort.
 * @param {Row[]} rows
 * @param {string} sort
 * @param {Column[]} columns
 */
export function sorted(rows, sort, columns) {
  const { name, descending } = readOrder(sort, columns);
  const { compare } = new Intl.Collator("en", { numeric: true });
  /** @type {(a: any, b: any) => number} */
  const order = isMeasure(describe(columns, name))
    ? (a, b) => (a ?? -Number.MAX_VALUE) - (b ?? -Number.MAX_VALUE)
    : (a, b) => compare(cell(a, "text"), cell(b, "text"));
  return [...rows].sort((a, b) => (descending ? -1 : 1) * order(a[name], b[name]));
}

/**
 * @param {Column} column
 * @param {{name: string, descending: boolean}} order
 */
function headerCell(column, order) {
  const isSorted = column.name === order.name;
  const sort = isSorted ? `${column.name}:${order.descending ? "asc" : "desc"}` : column.name;
  const ariaSort = isSorted ? (order.descending ? "descending" : "ascending") : null;
  const link = el("a", { id: `sort-${column.name}`, href: href({ sort }), title: column.help }, column.header);
  return el("th", { scope: "col", className: isMeasure(column) ? "number" : "", ariaSort }, link);
}

/**
 * @param {Row} row
 * @param {Column} column
 * @param {string | null} link
 */
function bodyCell(row, column, link) {
  const text = cell(row[column.name], column.unit);
  const content = link ? el("a", { href: link }, text) : text;
  const element = el("td", { className: isMeasure(column) ? "number" : "" }, content);
  if (column.unit === "percent") element.style.setProperty("--share", String(Math.min(row[column.name] / 100, 1)));
  element.dataset.column = column.name;
  return element;
}

/**
 * @param {object} table
 * @param {Column[]} table.columns
 * @param {Row[]} table.rows
 * @param {string} table.sort
 * @param {number} table.hidden Rows past the limit.
 * @param {string} [table.linked] The column whose cells are links.
 * @param {(row: Row) => string | null} table.link
 * @param {(row: Row) => string} [table.tone] "bad", "good" or "".
 */
export function table({ columns, rows, sort, hidden, linked, link, tone }) {
  const order = readOrder(sort, columns);
  const body = rows.map((row) => {
    const cells = columns.map((column) => bodyCell(row, column, column.name === linked ? link(row) : null));
    return el("tr", { className: tone?.(row) ?? "" }, cells);
  });
  const head = el("tr", {}, columns.map((column) => headerCell(column, order)));
  return [
    el("div", { className: "scroll" }, el("table", {}, el("thead", {}, head), el("tbody", {}, body))),
    moreRows(hidden),
  ];
}
