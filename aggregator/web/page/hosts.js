// hosts.js: the hosts, and the state of their agents.
import { ask } from "./api.js";
import { card, el } from "./dom.js";
import { counted } from "./format.js";
import { current, drillHref, selection } from "./state.js";
import { rowLimit, sorted, table } from "./table.js";

/** @param {import("./api.js").Row} host */
const isTroubled = (host) => ["silent", "cloned"].includes(host.state);

/** @param {import("./api.js").Context} context */
export async function hostsView({ columns, signal }) {
  /** @type {{hosts: import("./api.js").Row[]}} */
  const { hosts } = await ask("hosts", selection(["host-group", "host", "label"]), signal);
  const sort = current().get("sort") ?? "";
  const troubled = hosts.filter(isTroubled);
  const rows = sort ? sorted(hosts, sort, columns.hosts) : [...troubled, ...hosts.filter((host) => !isTroubled(host))];
  const warning = el("span", { className: "warn" }, `${troubled.length} silent or cloned`);
  return [card(
    "hosts",
    [el("h2", {}, counted(hosts.length, "host")), troubled.length > 0 && warning],
    table({
      columns: columns.hosts.filter(({ name }) => name !== "last_seen" && hosts.some((host) => host[name] !== null)),
      rows: rows.slice(0, rowLimit()), sort, hidden: rows.length - rowLimit(),
      linked: "host", link: ({ host }) => drillHref({ host }), tone: (host) => (isTroubled(host) ? "bad" : ""),
    }),
  )];
}
