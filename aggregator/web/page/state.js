// state.js: all that the page shows follows from its URL, whose parameters are the command line's options.

/** @typedef {Record<string, string | string[] | null>} Changes Null removes a parameter. */

/**
 * The parameters that narrow the selection, from wide to narrow, with the column that each matches.
 * A column that ends in a colon stands for one of each key, and its parameter takes KEY=GLOBS.
 */
export const FILTERS = [
  { parameter: "host-group", column: "host_group", noun: "group" },
  { parameter: "label", column: "label:", noun: "host label" },
  { parameter: "vm-label", column: "vm_label:", noun: "VM label" },
  { parameter: "host", column: "host", noun: "host" },
  { parameter: "vm", column: "vm", noun: "VM" },
  { parameter: "vcpu", column: "vcpu", noun: "vCPU" },
  { parameter: "class", column: "class", noun: "class" },
  { parameter: "ev-name", column: "ev_name", noun: "reason" },
];

export const SELECTORS = ["event", "no-idle", ...FILTERS.map((filter) => filter.parameter)];
export const HOST_SELECTORS = ["host-group", "label", "host"];
export const VM_SELECTORS = [...HOST_SELECTORS, "vm-label", "vm"];

/** @param {{column: string}} filter */
export const isOfLabels = ({ column }) => column.endsWith(":");

/** @param {string} name Of a column. */
export function filterOf(name) {
  return FILTERS.find((filter) => (isOfLabels(filter) ? name.startsWith(filter.column) : name === filter.column));
}

/** What belongs to one table, and would not fit the next. @type {Changes} */
export const NEW_TABLE = { "group-by": null, sort: null, limit: null };

export const current = () => new URLSearchParams(location.search);

/**
 * @param {URLSearchParams} base
 * @param {Changes} changes
 */
export function changed(base, changes) {
  const result = new URLSearchParams(base);
  for (const [name, values] of Object.entries(changes)) {
    result.delete(name);
    for (const value of [values ?? []].flat()) result.append(name, value);
  }
  return result;
}

/**
 * The alert whose link was followed stays only as long as its selection and its window do.
 * @param {Changes} changes
 */
export function href(changes) {
  const leavesAlert = [...SELECTORS, "since", "until"].some((name) => name in changes);
  const target = changed(current(), { ...(leavesAlert && { alert: null }), ...changes });
  // Both are allowed in a query, and times and lists read better with them.
  return `?${target}`.replaceAll("%3A", ":").replaceAll("%2C", ",");
}

/** @param {string} target */
export function go(target) {
  history.pushState(null, "", target);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** The selection, without its window; or that part of it which a call takes. */
export function selection(names = SELECTORS) {
  return new URLSearchParams([...current()].filter(([name]) => names.includes(name)));
}

/**
 * A glob that matches only `name`.
 * @param {unknown} name
 */
export const literal = (name) => String(name).replace(/[*?[\\,!]/g, "\\$&");
/** @param {string} glob */
export const unescaped = (glob) => glob.replace(/\\(.)/gs, "$1");

/**
 * Whether the selection names exactly one: with no wildcard, list or negation.
 * @param {string} parameter
 */
export function isPinned(parameter) {
  const globs = current().getAll(parameter);
  return globs.length === 1 && !/^!|[*?[,]/.test(globs[0].replace(/\\./gs, ""));
}

/** @param {string} pair KEY=GLOBS, KEY!=GLOBS or !KEY=GLOBS */
const labelKey = (pair) => pair.replace(/^!|\s*!?=.*/gs, "");

/**
 * A label replaces those of its own key, and the others stay.
 * @param {string[]} pairs
 * @param {string} pair
 */
export const withLabel = (pairs, pair) => [...pairs.filter((other) => labelKey(other) !== labelKey(pair)), pair];

/**
 * The changes that select what a row names.
 * @param {Record<string, unknown>} row
 */
export function narrowedTo(row) {
  /** @type {Record<string, string[]>} */
  const changes = {};
  for (const [name, value] of Object.entries(row)) {
    const filter = filterOf(name);
    if (!filter) continue;
    const { parameter, column } = filter;
    if (isOfLabels(filter)) {
      const pair = `${name.slice(column.length)}=${literal(value ?? "")}`;
      changes[parameter] = withLabel(changes[parameter] ?? current().getAll(parameter), pair);
    } else if (value !== null) {
      changes[parameter] = [literal(value)];
    }
  }
  // Other VMs may have the name, or the id.
  if (row.vm && (row.vm_id || row.pid)) changes.vm = [`${literal(row.vm)}@${literal(row.vm_id || row.pid)}`];
  return changes;
}

/**
 * Empty if the row names nothing that can be selected.
 * @param {Record<string, unknown>} row
 */
export function drillHref(row) {
  const changes = narrowedTo(row);
  return Object.keys(changes).length ? href({ ...changes, ...NEW_TABLE, view: null }) : "";
}

export const withoutSelection = () => Object.fromEntries(SELECTORS.map((name) => [name, null]));

/** Changes that drop the filters from `first` on. */
export function withoutFilters(first = 0) {
  return Object.fromEntries(FILTERS.slice(first).map(({ parameter }) => [parameter, null]));
}
