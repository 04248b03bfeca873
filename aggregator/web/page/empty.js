// empty.js: for a window without exits, says where there is data and offers to go there.
import { card, el, footnotes } from "./dom.js";
import { period } from "./format.js";
import { HOUR, fixed } from "./span.js";
import { NEW_TABLE, href, selection, withoutFilters } from "./state.js";

/**
 * @param {import("./api.js").Context} context
 * @param {import("./api.js").Report} report
 */
export function nothingHere({ overview: { data }, span }, report) {
  if (!data) {
    const how = "Point `kvmstat-agent run` at this aggregator, or load some with `kvmstat-agg import`.";
    return card("empty", [el("h2", {}, "No data yet")], el("p", {}, how));
  }
  const first = Date.parse(data.since), last = Date.parse(data.until);
  // Whole seconds, since a link has no finer times and a summary belongs to the window of its start.
  const until = Math.ceil(last / 1e3) * 1e3;
  const latest = { since: Math.max(Math.floor(first / 1e3) * 1e3, until - 2 * HOUR), until };
  const isElsewhere = last <= span.since || first >= span.until || !report.coverage.hosts_reporting;
  const everything = href({ ...withoutFilters(), ...NEW_TABLE, event: null });
  return card(
    "empty", [el("h2", {}, "No exits in this window")],
    el("p", {}, `There is data from ${period(first, last)}.`),
    !isElsewhere && footnotes(report.notes),
    el(
      "p", { className: "actions" },
      isElsewhere && el("a", { className: "button primary", href: href(fixed(latest)) }, "Go to the latest data"),
      selection().size > 0 && el("a", { className: "button", href: everything }, "Clear the selection"),
    ),
  );
}
