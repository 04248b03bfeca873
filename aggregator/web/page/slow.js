// slow.js: the slowest single exits of the selection.
import { card, el } from "./dom.js";
import { amount } from "./format.js";
import { reportQuery } from "./span.js";
import { current, drillHref, href, isPinned } from "./state.js";
import { filled, table } from "./table.js";

const FEW = 5, MANY = 100;
const COLUMNS = ["vm", "time", "start", "host", "vcpu", "ev_name", "access", "mostly", "holder", "stack"];

/** @param {import("./api.js").Context} context */
export async function slowExits({ ask, span, columns }) {
  const limit = current().has("slow") ? MANY : FEW, fields = [...COLUMNS, "vm_id"].join();
  /** @type {import("./api.js").Report} */
  const { rows, total, hidden_rows: hidden } =
    await ask("report", reportQuery(span, { "slower-than": "1ms", sort: "time", fields, limit: String(limit) }));
  const shown = filled(columns.slow, COLUMNS.filter((name) => name !== "host" || !isPinned("host")), rows);
  const more = hidden > 0 && limit === FEW && el("a", { href: href({ slow: "more" }) }, "Show more");
  const kept = `of ${amount(total.sample)} that agents kept: a few of over 1 ms from each quantum`;
  return [rows.length > 0 && card(
    "slow",
    [el("h2", {}, "Slowest exits"), el("span", { className: "faint" }, kept), more],
    table({ columns: shown, rows, linked: "vm", link: ({ host, vm, vm_id }) => drillHref({ host, vm, vm_id }) }),
  )];
}
