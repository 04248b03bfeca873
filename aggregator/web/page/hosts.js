// hosts.js: the hosts, and the state of their agents.
import { alertBanner } from "./alerts.js";
import { card, el } from "./dom.js";
import { noDataYet } from "./empty.js";
import { counted } from "./format.js";
import { HOST_SELECTORS, changed, current, drillHref, href, selection, withoutFilters } from "./state.js";
import { filled, moreRows, rowLimit, table } from "./table.js";

/** @typedef {import("./api.js").Row} Row */

/**
 * "2 silent, 1 lossy"
 * @param {Row[]} hosts
 */
function troubles(hosts) {
  const states = hosts.filter((host) => host.trouble).map((host) => host.state);
  return [...new Set(states)].map((state) => `${states.filter((other) => other === state).length} ${state}`).join(", ");
}

function noneSelected() {
  const all = el("a", { className: "button", href: href(withoutFilters()) }, "Clear the selection");
  return card("empty", [el("h2", {}, "No host matches")], el("p", { className: "actions" }, all));
}

/**
 * Here the server also puts the worst state and the latest time first.
 * @param {import("./api.js").Column} column
 */
const descends = ({ name, unit }) => unit !== "text" || name === "state";

/** @param {import("./api.js").Context} context */
export async function hostsView(context) {
  const { ask, columns } = context, sort = current().get("sort") ?? "state";
  /** @type {{hosts: Row[]}} */
  const { hosts } = await ask("hosts", changed(selection(HOST_SELECTORS), { sort }));
  const banner = alertBanner(context);
  if (!hosts.length) return { content: [banner, selection(HOST_SELECTORS).size ? noneSelected() : noDataYet()] };
  const names = ["host", "state", ...columns.hosts.map(({ name }) => name)];
  const list = card(
    "hosts",
    [el("h2", {}, counted(hosts.length, "host")), el("span", { className: "warn" }, troubles(hosts))],
    table({
      columns: filled(columns.hosts, names.filter((name) => !["last_seen", "trouble"].includes(name)), hosts),
      rows: hosts.slice(0, rowLimit()), sort, descends,
      linked: "host", link: ({ host }) => drillHref({ host }), tone: (host) => (host.trouble ? "bad" : ""),
    }),
    moreRows(hosts.length - rowLimit()),
  );
  return { content: [banner, list] };
}
