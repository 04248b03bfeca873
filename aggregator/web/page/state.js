// state.js: all that the page shows follows from its URL, whose parameters are the command line's options.

/** @typedef {Record<string, string | string[] | null>} Changes Null removes a parameter. */

/** The parameters that narrow the selection, from wide to narrow, with the column that each matches. */
export const FILTERS = /** @type {const} */ ([
  { parameter: "host-group", column: "host_group", noun: "group" },
  { parameter: "label", column: "label", noun: "label" },
  { parameter: "host", column: "host", noun: "host" },
  { parameter: "vm", column: "vm", noun: "VM" },
  { parameter: "vcpu", column: "vcpu", noun: "vCPU" },
  { parameter: "ev-name", column: "ev_name", noun: "reason" },
]);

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

/** @param {Changes} changes */
export function href(changes) {
  // Both are allowed in a query, and times and lists read better with them.
  return `?${changed(current(), changes)}`.replaceAll("%3A", ":").replaceAll("%2C", ",");
}

/** @param {string} target */
export function go(target) {
  history.pushState(null, "", target);
  dispatchEvent(new PopStateEvent("popstate"));
}

const SELECTORS = ["event", "no-idle", ...FILTERS.map((filter) => filter.parameter)];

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

/**
 * The changes that select what a row names.
 * @param {Record<string, unknown>} row
 */
export function narrowedTo(row) {
  /** @type {Changes} */
  const changes = {};
  for (const [name, value] of Object.entries(row)) {
    const filter = FILTERS.find(({ column }) => column === name);
    if (filter && value !== null) changes[filter.parameter] = literal(value);
    if (name.startsWith("label:")) {
      const key = name.slice("label:".length);
      const others = [changes.label ?? current().getAll("label")].flat().filter((pair) => pair.split(/!?=/)[0] !== key);
      changes.label = [...others, `${key}=${literal(value ?? "")}`];
    }
  }
  // Other VMs may have the name, or the id.
  if (row.vm && row.vm_id) changes.vm = `${literal(row.vm)}@${literal(row.vm_id)}`;
  return changes;
}

/** @param {Record<string, unknown>} row */
export function drillHref(row) {
  const changes = narrowedTo(row);
  return Object.keys(changes).length ? href({ ...changes, ...NEW_TABLE, view: null }) : null;
}

export const withoutSelection = () => Object.fromEntries(SELECTORS.map((name) => [name, null]));

/** Changes that drop the filters from `first` on. */
export function withoutFilters(first = 0) {
  return Object.fromEntries(FILTERS.slice(first).map(({ parameter }) => [parameter, null]));
}
