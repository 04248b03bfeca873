// changes.js: when a host's labels changed or a VM moved, as marks on the charts and as a list.
import { el } from "./dom.js";
import { counted, dateTimeZone, period } from "./format.js";
import { narrowQuery } from "./span.js";
import { HOST_SELECTORS } from "./state.js";
import { givenName } from "./tenants.js";

/** @typedef {{time: number, who: string, noun: string, what: string}} Change */

const MOST_CHANGES = 20000, LISTED = 4;

/**
 * @param {import("./tenants.js").Vm} vm
 * @returns {Change[]}
 */
function movesOf({ vm, labels, stays }) {
  return stays.slice(1).map(({ host, since }, index) => ({
    time: Date.parse(since), who: givenName(vm, labels), noun: "VM", what: `moved from ${stays[index].host} to ${host}`,
  }));
}

/**
 * @param {import("./api.js").Context} context
 * @param {import("./tenants.js").Vm[] | null} vms The selected ones, unless the selection is of many hosts.
 * @returns {Promise<Change[]>} The oldest first.
 */
export async function askChanges({ ask, span }, vms) {
  const query = narrowQuery(HOST_SELECTORS, span, { changes: "yes", of: "host", limit: String(MOST_CHANGES) });
  /** @type {{changes: Record<"time" | "host" | "key" | "from" | "to", string>[]}} */
  const { changes } = await ask("labels", query);
  const hosts = vms && new Set(vms.flatMap(({ stays }) => stays.map(({ host }) => host)));
  const ofLabels = changes.filter(({ host }) => hosts?.has(host) ?? true).map(({ time, host, key, from, to }) => ({
    time: Date.parse(time), who: host, noun: "host", what: `${key} changed from ${from ?? "none"} to ${to ?? "none"}`,
  }));
  return [...ofLabels, ...(vms ?? []).flatMap(movesOf)].sort((a, b) => a.time - b.time);
}

/**
 * "2026-01-01 14:05 to 14:40 CET, 12 hosts: kernel changed from 6.9.12 to 6.12.9"
 * @param {Change[]} alike
 */
function told(alike) {
  const { time, who, noun, what } = alike[0], last = alike[alike.length - 1].time;
  const count = new Set(alike.map((change) => change.who)).size;
  return `${last > time ? period(time, last) : dateTimeZone(time)}, ${count > 1 ? counted(count, noun) : who}: ${what}`;
}

/**
 * A rollout, or the draining of a host, is one entry.
 * @param {Change[]} changes
 */
export function changeList(changes) {
  /** @type {Map<string, Change[]>} */
  const byWhat = new Map(changes.map(({ what }) => [what, []]));
  for (const change of changes) byWhat.get(change.what)?.push(change);
  const earlier = byWhat.size - LISTED;
  return changes.length > 0 && el(
    "p", { id: "changes", className: "facts" },
    earlier > 0 && el("span", {}, counted(earlier, "earlier change")),
    [...byWhat.values()].slice(-LISTED).map((alike) => el("span", {}, told(alike))),
  );
}
