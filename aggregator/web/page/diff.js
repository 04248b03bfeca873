// diff.js: compares two sides of the selection, with the verdict and the caveats that `diff` prints.
import { asFailure, footnotes, inPageWords } from "./api.js";
import { card, el, spacer } from "./dom.js";
import { nothingHere } from "./empty.js";
import { cell, percent } from "./format.js";
import { form, keyChooser } from "./forms.js";
import { beforeAndAfter, byKey } from "./sides.js";
import { reportQuery } from "./span.js";
import { NEW_TABLE, changed, current, drillHref, filterOf } from "./state.js";
import { filled, moreRows, rowLimit, sorted, table } from "./table.js";

/**
 * @typedef {import("./api.js").Context} Context
 * @typedef {import("./api.js").Row} Row
 * @typedef {Record<"ratio" | "low" | "high", number | null>} Estimate
 * @typedef {Estimate & Record<"percent_a" | "percent_b", number>} Share
 *
 * @typedef {object} Diff
 * @property {Row[]} rows
 * @property {Estimate} overall
 * @property {Share | null} overhead
 * @property {Share | null} waiting
 * @property {"pass" | "regression" | "too_little_data"} verdict
 * @property {string} verdict_text
 * @property {string | null} matched
 * @property {Row[]} worst_hosts
 * @property {{cpu: string, verdict: string, latency: Estimate}[]} cpus
 * @property {string} a The coverage of that side.
 * @property {string} b
 * @property {string[]} doubts
 * @property {string[]} notes
 */

const TONES = { pass: "good", regression: "bad", too_little_data: "warn" };
const DEFAULT_THRESHOLD = "10";
const COMPARABLE = ["host_group", "host"], ROW_KEYS = ["ev_name", "class", "host", "vm_id"];
const NEW_SIDES = { a: null, b: null, at: null };

const threshold = () => (current().get("fail-above") ?? DEFAULT_THRESHOLD).replace(/%$/, "");
/** @param {number | null} ratio */
const change = (ratio) => cell(ratio === null ? null : 100 * (ratio - 1), "change");

/** @param {Estimate} estimate */
function estimated({ ratio, low, high }) {
  return [el("b", {}, change(ratio)), low !== null && ` (95% interval ${change(low)} to ${change(high)})`];
}

/** @param {Share | null} share */
const ofShare = (share) =>
  share && [...estimated(share), `, from ${percent(share.percent_a)} to ${percent(share.percent_b)}`];

/**
 * Only the verdict has a colour: a figure alone does not say whether it can be trusted.
 * @param {Diff} diff
 * @param {string[]} names
 */
function summary(diff, names) {
  const worst = diff.worst_hosts.map(({ host, ratio }, index) =>
    [index > 0 && ", ", el("a", { href: drillHref({ host }) }, host), ` ${change(ratio)}`]);
  const cpus = diff.cpus.map(({ cpu, verdict, latency }) =>
    `${cpu || "unknown"}: ${verdict.replaceAll("_", " ")} (latency ${change(latency?.ratio ?? null)})`);
  /** @type {Record<string, import("./dom.js").Child[] | null>} */
  const facts = {
    Latency: diff.overall.ratio === null ? ["no exits to match"] : [...estimated(diff.overall), ", like for like"],
    Overhead: ofShare(diff.overhead),
    Waiting: ofShare(diff.waiting),
    CPUs: cpus.length > 1 ? [cpus.join("; ")] : null,
    Worst: worst.length ? [...worst.flat(), ", in latency"] : null,
    Matched: diff.matched ? [diff.matched] : null,
    A: [el("b", {}, names[0]), `: ${diff.a}`],
    B: [el("b", {}, names[1]), `: ${diff.b}`],
  };
  const entries = Object.entries(facts).flatMap(([name, fact]) =>
    (fact ? [el("dt", {}, name), el("dd", { id: `diff-${name.toLowerCase()}` }, fact)] : []));
  return [
    el("p", { id: "verdict", className: TONES[diff.verdict] }, inPageWords(diff.verdict_text)),
    ...diff.doubts.map((doubt) => el("p", { className: "warn" }, inPageWords(doubt))),
    el("dl", {}, entries),
  ];
}

/**
 * The change stands next to the name, where a phone shows it too.
 * @param {Context} context
 * @param {Diff} diff
 */
function changeTable({ columns }, { rows }) {
  const names = Object.keys(rows[0] ?? {}), keys = names.filter(filterOf), sort = current().get("sort") ?? "";
  const isBeyond = (/** @type {Row} */ row) => row.change_low > Number(threshold());
  const known = names.filter((name) => columns.diff.some((column) => column.name === name));
  return [
    table({
      columns: filled(columns.diff, [...keys, "change", ...known], rows),
      rows: (sort ? sorted(rows, sort, columns.diff) : rows).slice(0, rowLimit()), sort,
      linked: keys.at(-1), link: drillHref, tone: (row) => (isBeyond(row) ? "bad" : ""),
    }),
    moreRows(rows.length - rowLimit()),
  ];
}

/**
 * @param {Context} context
 * @param {import("./sides.js").Sides} sides
 */
async function comparison(context, { a, b, names }) {
  const groupBy = current().get("group-by") ?? "ev_name";
  const first = reportQuery(context.span, { ...a, "fail-above": `${threshold()}%`, "group-by": groupBy });
  /** @type {[Diff, HTMLElement[]]} */
  const [diff, chooser] = await Promise.all([
    context.ask("diff", new URLSearchParams([...first, ["vs", ""], ...changed(new URLSearchParams(), b)])),
    keyChooser(context, "Group by", ROW_KEYS, groupBy, (key) => ({ ...NEW_TABLE, "group-by": key })),
  ]);
  return [
    ...summary(diff, names),
    el("header", { id: "diff-rows" }, el("h2", {}, "By"), chooser),
    ...changeTable(context, diff),
    ...footnotes(diff.notes.filter((note) => !diff.doubts.includes(note))),
  ];
}

/**
 * @param {Context} context
 * @returns {Promise<import("./api.js").Drawing>}
 */
export async function diffView(context) {
  /** @type {import("./api.js").Report} */
  const report = await context.ask("report", reportQuery(context.span, { "group-by": "host_group", fields: "sample" }));
  const dataUntil = report.coverage.until, key = current().get("compare") ?? "";
  if (!report.rows.length) return { content: [nothingHere(context, report)], dataUntil };
  if (key && !COMPARABLE.includes(key) && !filterOf(key)?.column.endsWith(":")) {
    throw new Error(`'${key}' cannot be compared; give host_group, host, label:KEY or vm_label:KEY.`);
  }
  const [sides, chooser] = await Promise.all([
    key ? byKey(context, key) : beforeAndAfter(context),
    keyChooser(context, "Compare", ["", ...COMPARABLE], key, (next) => ({ ...NEW_SIDES, compare: next || null })),
  ]);
  const limit = el("input", {
    id: "threshold", type: "number", min: "0", step: "any", required: true, value: threshold(),
  });
  const controls = form(
    () => ({ ...sides.chosen(), "fail-above": limit.value }),
    ...sides.fields, el("label", {}, "Fail above ", limit, " %"), el("button", {}, "Compare"),
  );
  const body = sides.obstacle
    ? el("p", { className: "warn" }, sides.obstacle)
    : await comparison(context, sides).catch(asFailure);
  const heading = [el("h2", {}, "Compare"), ...chooser, spacer(), controls];
  return { content: [card("diff", heading, body)], dataUntil, choices: sides.chosen() };
}
