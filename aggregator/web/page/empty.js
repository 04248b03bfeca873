// empty.js: for a window without exits, says where there is data and offers to go there.
import { footnotes } from "./api.js";
import { card, el } from "./dom.js";
import { period } from "./format.js";
import { HOUR, around, fixed } from "./span.js";
import { NEW_TABLE, href, selection, withoutSelection } from "./state.js";

export function noDataYet() {
  const how = "Point `kvmstat-agent run` at this aggregator, or load some with `kvmstat-agg import`.";
  return card("empty", [el("h2", {}, "No data yet")], el("p", {}, how));
}

/**
 * @param {import("./api.js").Context} context
 * @param {import("./api.js").Report} report
 */
export function nothingHere({ overview: { data }, span }, report) {
  if (!data) return noDataYet();
  const { since: first, until: last } = around(data);
  const latest = { since: Math.max(first, last - 2 * HOUR), until: last };
  const overlaps = first < span.until && span.since < last, hasLatest = span.since < last && last <= span.until;
  const everything = href({ ...withoutSelection(), ...NEW_TABLE });
  return card(
    "empty", [el("h2", {}, "No exits in this window")],
    el("p", {}, `There is data from ${period(first, last)}.`),
    overlaps && footnotes(report.notes),
    el(
      "p", { className: "actions" },
      !hasLatest && el("a", { className: "button primary", href: href(fixed(latest)) }, "Go to the latest data"),
      selection().size > 0 && el("a", { className: "button", href: everything }, "Clear the selection"),
    ),
  );
}
