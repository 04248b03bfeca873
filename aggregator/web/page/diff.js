// diff.js: compares the selection before and after a time, or two parts of it.
import { askAlerts, onsetOf } from "./alerts.js";
import { ask } from "./api.js";
import { form, timeField } from "./bar.js";
import { card, el, failure, footnotes, select, spacer, switcher } from "./dom.js";
import { nothingHere } from "./empty.js";
import { cell, period, rfc3339 } from "./format.js";
import { fixed, reportQuery } from "./span.js";
import { changed, current, drillHref, href, narrowedTo } from "./state.js";
import { describe, sorted, table } from "./table.js";

/**
 * @typedef {import("./api.js").Context} Context
 * @typedef {import("./state.js").Changes} Changes
 * @typedef {{a: Changes, b: Changes, controls: HTMLElement, names: string[]}} Sides
 */

const MOST_CHOICES = 5000;
// A change is coloured only if its whole interval is beyond this many percent.
const NOTABLE_PERCENT = 5;

const compareButton = () => el("button", {}, "Compare");

/**
 * Unless the URL says where, the window is split where an alert's trouble began, or else in half.
 * @param {Context} context
 * @returns {Promise<Sides>}
 */
async function beforeAndAfter(context) {
  const { since, until, step, at: given } = context.span;
  const guesses = given === null ? [] : [given];
  const alerts = await askAlerts(context, fixed(context.span));
  const middle = Math.round((since + until) / 2 / step) * step;
  const at = [...guesses, ...alerts.map(onsetOf)].find((ms) => since < ms && ms < until) ?? middle;
  const field = timeField("Split the window at", at);
  return {
    a: fixed({ since, until: at }),
    b: fixed({ since: at, until }),
    controls: form(() => ({ at: rfc3339(Date.parse(field.value)) }), "Split at", field, compareButton()),
    names: [period(since, at), period(at, until)],
  };
}

/**
 * The changes that drop the selection's filter on one key. Labels of other keys stay.
 * @param {string} key
 * @returns {Changes}
 */
function widened(key) {
  const [[parameter, globs]] = Object.entries(narrowedTo({ [key]: "" }));
  return { [parameter]: [globs ?? []].flat().slice(0, -1) };
}

/**
 * Whether the selection names this value of a key.
 * @param {string} key
 * @param {string} value
 */
function isSelected(key, value) {
  const [[parameter, globs]] = Object.entries(narrowedTo({ [key]: value }));
  return [globs ?? []].flat().every((glob) => current().getAll(parameter).includes(glob));
}

/**
 * @param {Context} context
 * @param {string} key
 * @returns {Promise<Sides>}
 */
async function byKey({ span, signal }, key) {
  const query = reportQuery(span, { "group-by": key, fields: key, sort: key, limit: String(MOST_CHOICES) });
  // The key's own filter would leave nothing to compare with.
  /** @type {import("./api.js").Report} */
  const { rows } = await ask("report", changed(query, widened(key)), signal);
  const values = rows.map((row) => String(row[key] ?? "")).filter(Boolean);
  const a = current().get("a") ?? "";
  const b = current().get("b") ?? values.find((value) => isSelected(key, value)) ?? values.at(-1) ?? "";
  /** @type {[string, string][]} */
  const choices = values.map((value) => [value, value]);
  const first = select("A", [["", "all the others"], ...choices], a), second = select("B", choices, b);
  return {
    a: a ? narrowedTo({ [key]: a }) : widened(key),
    b: narrowedTo({ [key]: b }),
    controls: form(() => ({ a: first.value || null, b: second.value }), "A", first, "B", second, compareButton()),
    names: [a || "all the others", b],
  };
}

/**
 * @param {Context} context
 * @param {string | null} chosen
 */
function kindSwitcher({ overview, columns }, chosen) {
  const keys = ["host_group", "host", ...overview.label_keys.slice(0, 8).map((key) => `label:${key}`)];
  const choices = [null, ...keys].map((key) => ({
    text: key ? describe(columns.report, key).header : "Before and after",
    href: href({ compare: key, a: null, b: null, at: null }),
    chosen: key === chosen,
  }));
  return switcher("What to compare", choices);
}

/**
 * @param {number | null} low
 * @param {number | null} high In percent.
 */
function tone(low, high) {
  return (low ?? 0) > NOTABLE_PERCENT ? "bad" : (high ?? 0) < -NOTABLE_PERCENT ? "good" : "";
}

/** @param {Record<"ratio" | "low" | "high", number | null>} overall */
function verdict({ ratio, low, high }) {
  if (ratio === null) return null;
  const [change, from, to] = [ratio, low, high].map((value) => (value === null ? null : 100 * (value - 1)));
  const interval = `${cell(from, "change")} to ${cell(to, "change")}`;
  return el(
    "p", { id: "verdict" },
    "Exit latency from A to B, like for like: ", el("b", { className: tone(from, to) }, cell(change, "change")),
    from !== null && el("span", { className: "faint" }, ` (95% interval ${interval})`),
  );
}

/**
 * @param {Context} context
 * @param {Sides} sides
 */
async function comparison({ span, columns, signal }, { a, b, names }) {
  const query = new URLSearchParams([...reportQuery(span, a), ["vs", ""], ...changed(new URLSearchParams(), b)]);
  const { rows, overall, notes } = await ask("diff", query, signal);
  const sort = current().get("sort") ?? "added_t";
  return [
    verdict(overall),
    el("p", { className: "sides faint" }, `A is ${names[0]}. B is ${names[1]}.`),
    ...table({
      columns: columns.diff, rows: sorted(rows, sort, columns.diff), sort, hidden: 0,
      linked: "ev_name", link: drillHref, tone: (row) => tone(row.change_low, row.change_high),
    }),
    ...footnotes(notes),
  ];
}

/** @param {Context} context */
export async function diffView(context) {
  const { span, signal } = context;
  const report = await ask("report", reportQuery(span, { "group-by": "host_group", fields: "sample" }), signal);
  if (!report.rows.length) return [nothingHere(context, report)];
  const key = current().get("compare");
  if (key && !Object.keys(narrowedTo({ [key]: "" })).length) {
    throw new Error(`'${key}' cannot be compared; give host_group, host or label:KEY.`);
  }
  const sides = await (key ? byKey(context, key) : beforeAndAfter(context));
  const heading = [el("h2", {}, "Compare"), kindSwitcher(context, key), spacer(), sides.controls];
  return [card("diff", heading, await comparison(context, sides).catch(failure))];
}
