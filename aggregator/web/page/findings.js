// findings.js: what `explain` says of the selection, and of whatever in it got worse.
import { inPageWords } from "./api.js";
import { el, keyed, printable } from "./dom.js";
import { counted, percent, period, times } from "./format.js";
import { LEVELS, askHeat } from "./heatmap.js";
import { narrowQuery } from "./span.js";
import { VM_SELECTORS, changed, current, drillHref, href, narrowedTo } from "./state.js";
import { givenName } from "./tenants.js";

/**
 * @typedef {import("./api.js").Context} Context
 * @typedef {import("./dom.js").Child} Child
 * @typedef {import("./explore.js").Depth} Depth
 *
 * @typedef {Record<"cause" | "host" | "vm" | "what" | "evidence" | "remedy" | "command", string> &
 *   {vm_id: string | null, vm_labels?: Record<string, string>, percent: number, vms: number}} Finding
 * @typedef {{host: string, vm: string, vm_id: string | null, option: string}} Mention A VM that the headline lists.
 * @typedef {{headline: string[], conclusion: string | null, findings: Finding[], hidden_findings: number,
 *   vms: number, notes: string[], episodes: Mention[], namesakes: Mention[]}} Explanation
 */

const FEW = 2, MANY = 20;

const isExpanded = () => current().has("findings");

/**
 * @param {Finding} finding
 * @param {Depth} depth
 */
function findingRow(finding, depth) {
  const { host, vm, vm_id, vms, what, evidence, remedy, command } = finding;
  const place = el("a", { href: drillHref({ host, vm, vm_id }) }, `${givenName(vm, finding.vm_labels)} on ${host}`);
  return keyed(`${finding.cause} ${vm}`, el(
    "div", { className: "finding" },
    el("b", { className: "figure", title: printable(evidence) }, percent(Number(finding.percent.toPrecision(2)))),
    el(
      "p", { className: "what" },
      depth !== "ev_name" && [vms > 1 && `${counted(vms, "VM")}, worst `, place, ": "],
      el("b", {}, what),
    ),
    el("p", { className: "remedy" }, remedy),
    (depth === "ev_name" || isExpanded()) && el("code", {}, command),
  ));
}

/**
 * An indented line is an item of a list. It ends in the option that selects its VM, which here becomes a link.
 * @param {Explanation} explanation
 */
function headlineOf({ headline, episodes, namesakes }) {
  const mentions = [...namesakes, ...episodes];
  return el("p", { className: "headline" }, headline.map((line) => {
    if (!line.startsWith("  ")) return `${line} `;
    const mention = mentions.find(({ option }) => line.endsWith(`: ${option}`));
    if (!mention) return el("span", { className: "item" }, inPageWords(line.trim()));
    const { host, vm, vm_id, option } = mention, target = drillHref({ ...(!vm_id && { host }), vm, vm_id });
    return el("a", { className: "item", href: target }, line.slice(0, -`: ${option}`.length).trim());
  }));
}

/**
 * @param {Context} context
 * @param {Depth} depth
 * @param {URLSearchParams} query
 * @param {string} [ifNone] In the place of "Nothing stands out", where something does.
 * @returns {Promise<Child[]>}
 */
async function explanation({ ask }, depth, query, ifNone) {
  /** @type {Explanation} */
  const answer = await ask("explain", changed(query, { limit: String(isExpanded() ? MANY : FEW) }));
  const { conclusion, findings, hidden_findings: hidden, vms, notes } = answer;
  const more = isExpanded()
    ? el("a", { href: href({ findings: null }) }, "Show less")
    : hidden > 0 && el("a", { href: href({ findings: "more" }) }, counted(hidden, "more finding"));
  return [
    headlineOf(answer),
    ...findings.map((finding) => findingRow(finding, depth)),
    !findings.length && el("p", { className: "conclusion" }, (vms > 0 && ifNone) || conclusion),
    more && el("p", { className: "note" }, more),
    notes.length > 0 && el("details", { className: "note" }, el("summary", {}, notes.map(inPageWords).join(" "))),
  ];
}

const UNEXPLAINED = "No known cause accounts for it. The heat map leads to the reasons that got slower.";

/**
 * Explains only the worst VM and the time in which it was worse, as the rest would dilute a short or small trouble.
 * @param {Context} context
 * @param {Depth} depth
 * @param {import("./heatmap.js").HeatRow} top The first row of the heat map.
 */
async function explainWorst(context, depth, top) {
  const onHost = { ...narrowedTo({ host: top.host }), limit: "1" };
  const inner = depth === "host" ? (await askHeat(context, "vm", onHost)).rows[0] : null;
  const { host, vm = null, vm_id, since, until } = inner?.worse ? inner : top;
  const scope = depth === "ev_name" ? {} : narrowedTo({ ...((depth === "host" || !vm_id) && { host }), vm, vm_id });
  const query = narrowQuery(VM_SELECTORS, context.span, { ...scope, since, until, worse: "yes" });
  return explanation(context, depth, query, UNEXPLAINED);
}

/**
 * @param {Context} context
 * @param {string} id
 * @param {Child[]} heading
 * @param {() => Promise<Child[]>} load
 */
function panel({ later }, id, heading, load) {
  const waiting = el("p", { className: "faint" }, "Looking for causes…");
  return el("section", { id, className: "card" }, el("header", {}, heading), later(`${id}-body`, load, waiting));
}

/**
 * What the reader came for: the alert whose link was followed, or else what got worse.
 * @param {Context} context
 * @param {Depth} depth
 * @param {import("./heatmap.js").HeatRow[]} worse
 */
function leadPanel(context, depth, [top, ...others]) {
  const { alert } = context;
  if (alert?.event) {
    const load = () => explanation(context, depth, new URLSearchParams({ alert: alert.id }), UNEXPLAINED);
    return panel(context, "lead", [el("h2", {}, "Why this alert fired")], load);
  }
  if (!top) return null;
  const { peak, measure, since, until } = top;
  const when = period(Date.parse(since), Date.parse(until));
  const alike = others.length ? `; and ${counted(others.length, `more ${LEVELS[depth].noun}`)}` : "";
  const fact = `${top[depth] ?? top.vm}: ${measure} ${times(peak ?? 1)}, ${when}${alike}`;
  const heading = [el("h2", {}, "Worse than usual"), el("span", { className: "faint" }, fact)];
  return panel(context, "lead", heading, () => explainWorst(context, depth, top));
}

/**
 * @param {Context} context
 * @param {Depth} depth
 * @param {import("./heatmap.js").HeatRow[]} worse The rows of the heat map that were worse than usual, the worst first.
 */
export function findingsCards(context, depth, worse) {
  const lead = leadPanel(context, depth, worse);
  const isOfSomeExits = ["event", "vcpu", "class", "ev-name"].some((name) => current().has(name));
  const heading = [
    el("h2", {}, "Where time is lost"),
    el("span", { className: "faint" }, isOfSomeExits ? "in all exits of the selected VMs" : "in this window"),
  ];
  const ifNone = lead ? "Over the whole selection and window, no cause takes enough time to be named." : undefined;
  const load = () => explanation(context, depth, narrowQuery(VM_SELECTORS, context.span), ifNone);
  return el("div", { id: "findings" }, lead, !(lead && depth === "ev_name") && panel(context, "causes", heading, load));
}
