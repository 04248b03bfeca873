// tenants.js: the selected VMs as their owners know them: their names, their labels, and where they ran.
import { el } from "./dom.js";
import { dateTime } from "./format.js";
import { HOUR, fixed, narrowQuery } from "./span.js";
import { NEW_TABLE, VM_SELECTORS, href, isPinned, narrowedTo, withoutFilters } from "./state.js";

/**
 * @typedef {object} Vm
 * @property {string} vm
 * @property {string | null} vm_id
 * @property {Record<string, string>} labels
 * @property {Record<"host" | "since" | "until", string>[]} stays
 */

const MOST_VMS = 1000;

/** @type {{hour: number, keys: string[]} | undefined} */
let knownKeys;

/**
 * The server reads every VM for this, so it is asked about the window's last moments, and once for each hour.
 * @param {import("./api.js").Context} context
 */
export async function vmLabelKeys({ ask, overview, span }) {
  const until = Math.min(span.until, Date.parse(overview.data?.until ?? overview.now)), hour = Math.floor(until / HOUR);
  if (knownKeys?.hour !== hour) {
    const moments = fixed({ since: Math.max(0, until - overview.overdue_ns / 1e6), until });
    /** @type {{labels: {key: string}[]}} */
    const { labels } = await ask("labels", new URLSearchParams({ ...moments, of: "vm", limit: "1" }));
    knownKeys = { hour, keys: labels.map(({ key }) => key) };
  }
  return knownKeys.keys;
}

/**
 * @param {import("./api.js").Context} context
 * @returns {Promise<Vm[]>}
 */
export async function askVms({ ask, span }) {
  return (await ask("vms", narrowQuery(VM_SELECTORS, span, { limit: String(MOST_VMS) }))).vms;
}

/**
 * @param {string} vm
 * @param {Record<string, string>} [labels]
 */
export const givenName = (vm, labels) => (labels?.name && labels.name !== vm ? `${labels.name} (${vm})` : vm);

/**
 * @param {Vm[]} vms
 * @returns {(row: import("./api.js").Row) => string}
 */
export function vmNamer(vms) {
  const labels = new Map(vms.map((each) => [`${each.vm}\0${each.vm_id}`, each.labels]));
  return ({ vm, vm_id }) => givenName(vm, labels.get(`${vm}\0${vm_id}`));
}

/**
 * Each label leads to all VMs that have it.
 * @param {Vm} vm
 */
export function aboutVm({ labels, stays }) {
  const facts = Object.entries(labels).map(([key, value]) => {
    const alike = href({ ...withoutFilters(), ...narrowedTo({ [`vm_label:${key}`]: value }), ...NEW_TABLE });
    return el("span", {}, `${key} `, el("a", { href: alike }, value));
  });
  const route = stays.map(({ host, since }, index) => (index ? `${host} from ${dateTime(Date.parse(since))}` : host));
  const follow = stays.length > 1 && isPinned("host") &&
    el("a", { href: href({ host: null }) }, "Follow it across hosts");
  return el(
    "p", { id: "about", className: "facts" },
    facts, el("span", {}, `on ${route.join(", then ")}`), follow && el("span", {}, follow),
  );
}
