// table.js: rows of any answer as a sortable table, by the API's description of their columns.
import { el, keyed, printable } from "./dom.js";
import { cell, counted } from "./format.js";
import { shortener } from "./names.js";
import { current, filterOf, href } from "./state.js";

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
  const label = { name, header: name.replace(/^label:/, "").replace(/^vm_label:/, "VM "), unit: "text", help: "" };
  return known.find((column) => column.name === name) ?? label;
}

/**
 * The columns of these names that have a value in some row.
 * @param {Column[]} known
 * @param {string[]} names
 * @param {Row[]} rows
 */
export function filled(known, names, rows) {
  return [...new Set(names)].filter((name) => rows.some((row) => (row[name] ?? null) !== null))
    .map((name) => describe(known, name));
}

/**
 * The first key of a `sort` parameter, read as the server reads it.
 * @param {string} sort
 * @param {Column[]} columns
 * @param {(column: Column) => boolean} descends
 */
function readOrder(sort, columns, descends = isMeasure) {
  const [, name, direction] = /^(.*?)(?::(asc|desc))?$/s.exec(sort.split(",")[0]) ?? [];
  return { name, descending: direction ? direction === "desc" : descends(describe(columns, name)) };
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
 * @param {{name: string, descending: boolean} | null} order
 */
function headerCell(column, order) {
  const isSorted = column.name === order?.name;
  const sort = isSorted ? `${column.name}:${order.descending ? "asc" : "desc"}` : column.name;
  const ariaSort = isSorted ? (order.descending ? "descending" : "ascending") : null;
  const text = order ? el("a", { id: `sort-${column.name}`, href: href({ sort }) }, column.header) : column.header;
  return el("th", { scope: "col", className: isMeasure(column) ? "number" : "", ariaSort, title: column.help }, text);
}

/**
 * @param {Column} column
 * @param {Row[]} rows
 * @returns {(row: Row, link: string) => HTMLElement}
 */
function cellMaker(column, rows) {
  const { name, unit } = column, textOf = (/** @type {Row} */ row) => cell(row[name], unit);
  const shorten = shortener(filterOf(name) || name === "vm_id" ? rows.map(textOf) : []);
  return (row, link) => {
    const text = textOf(row), short = shorten(text);
    const content = link ? el("a", { href: link }, short) : short;
    const element = el("td", { className: isMeasure(column) ? "number" : "" }, content);
    if (short !== text) element.title = printable(text);
    if (unit === "percent") element.style.setProperty("--share", String(Math.min(row[name] / 100, 1)));
    element.dataset.column = name;
    return element;
  };
}

/**
 * @param {object} table
 * @param {Column[]} table.columns
 * @param {Row[]} table.rows
 * @param {string} [table.sort] Without it, the reader cannot sort.
 * @param {(column: Column) => boolean} [table.descends] Whether the server sorts it downwards by default.
 * @param {string} [table.linked] The column whose cells are links.
 * @param {(row: Row) => string} table.link
 * @param {(row: Row) => string} [table.tone] "bad", "good" or "".
 */
export function table({ columns, rows, sort, descends, linked, link, tone }) {
  const order = sort === undefined ? null : readOrder(sort, columns, descends);
  const makers = columns.map((column) => cellMaker(column, rows));
  const body = rows.map((row) => {
    const target = link(row);
    const cells = columns.map(({ name }, index) => makers[index](row, name === linked ? target : ""));
    return keyed(target, el("tr", { className: tone?.(row) ?? "" }, cells));
  });
  const head = el("tr", {}, columns.map((column) => headerCell(column, order)));
  return el("div", { className: "scroll" }, el("table", {}, el("thead", {}, head), el("tbody", {}, body)));
}
