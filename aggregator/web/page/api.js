// api.js: asks the server, and names the shapes of its answers.

/**
 * @typedef {{name: string, header: string, unit: string, help: string}} Column
 * @typedef {Record<"report" | "diff" | "hosts", Column[]>} Columns
 * @typedef {Record<string, any>} Row Its members are the columns that were asked for.
 *
 * @typedef {object} Report
 * @property {Row[]} rows
 * @property {{sample: number, time: number}} total
 * @property {number} hidden_rows
 * @property {number} idle_left_out
 * @property {number} quantum_ns Longer than was asked for, where the finer data is gone.
 * @property {Coverage} coverage
 * @property {string[]} notes
 *
 * @typedef {Record<"hosts_known" | "hosts_reporting" | "missing_quanta" | "lost_events", number> &
 *   Record<"since" | "until", string>} Coverage
 *
 * @typedef {object} Overview
 * @property {string} version
 * @property {string} now
 * @property {{since: string, until: string} | null} data
 * @property {number} hosts
 * @property {number} quantum_ns
 * @property {string[]} host_groups
 * @property {string[]} label_keys
 * @property {string[]} events
 *
 * @typedef {object} Context What a view is drawn from.
 * @property {Overview} overview
 * @property {Columns} columns
 * @property {import("./span.js").Span} span
 * @property {AbortSignal} signal Fires when another view is wanted.
 */

/**
 * @param {string} call
 * @param {URLSearchParams} [parameters]
 */
export function apiUrl(call, parameters) {
  // Not relative, as fetch() refuses the user name that the page's own address may hold.
  return new URL(`api/v1/${call}?${parameters ?? ""}`, location.origin + location.pathname).href;
}

/**
 * @param {string} call
 * @param {URLSearchParams} [parameters]
 * @param {AbortSignal} [signal]
 * @param {Record<string, string>} [headers]
 * @returns {Promise<any>}
 */
export async function ask(call, parameters, signal, headers) {
  const response = await fetch(apiUrl(call, parameters), { signal, headers }).catch((cause) => {
    throw new Error("The aggregator does not answer. Is `kvmstat-agg serve` running?", { cause });
  });
  if (response.ok) return response.json();
  const answer = await response.json().catch(() => ({}));
  throw new Error(answer.error ?? `The server answered with status ${response.status}.`);
}
