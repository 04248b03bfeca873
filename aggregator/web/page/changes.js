// changes.js: when a host's labels changed or a VM moved, as marks on the charts and as a list.
import { el } from "./dom.js";
import { counted, dateTime } from "./format.js";
import { narrowQuery } from "./span.js";
import { HOST_SELECTORS } from "./state.js";
import { givenName } from "./tenants.js";

/** @typedef {import("./charts.js").Marks["changes"]} Changes */

const MOST_CHANGES = 1000, LISTED = 4;

/**
 * @param {import("./tenants.js").Vm} vm
 * @returns {Changes}
 */
function movesOf({ vm, labels, stays }) {
  return stays.slice(1).map(({ host, since }, index) =>
    ({ time: Date.parse(since), text: `${givenName(vm, labels)} moved from ${stays[index].host} to ${host}` }));
}

/**
 * @param {import("./api.js").Context} context
 * @param {import("./tenants.js").Vm[] | null} vms The selected ones, unless the selection is of many hosts.
 * @returns {Promise<Changes>} The oldest first.
 */
export async function askChanges({ ask, span }, vms) {
  const query = narrowQuery(HOST_SELECTORS, span, { changes: "yes", of: "host", limit: String(MOST_CHANGES) });
  /** @type {{changes: Record<"time" | "host" | "key" | "from" | "to", string>[]}} */
  const { changes } = await ask("labels", query);
  const hosts = vms && new Set(vms.flatMap(({ stays }) => stays.map(({ host }) => host)));
  const ofLabels = changes.filter(({ host }) => hosts?.has(host) ?? true).map(({ time, host, key, from, to }) =>
    ({ time: Date.parse(time), text: `${host}: ${key} changed from ${from ?? "none"} to ${to ?? "none"}` }));
  return [...ofLabels, ...(vms ?? []).flatMap(movesOf)].sort((a, b) => a.time - b.time);
}

/** @param {Changes} changes */
export function changeList(changes) {
  const earlier = changes.length - LISTED;
  return changes.length > 0 && el(
    "p", { id: "changes", className: "facts" },
    earlier > 0 && el("span", {}, counted(earlier, "earlier change")),
    changes.slice(-LISTED).map(({ time, text }) => el("span", {}, `${dateTime(time)} ${text}`)),
  );
}
