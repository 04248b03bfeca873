// api.js: asks the server, and names the shapes of its answers.
import { el, failure } from "./dom.js";
import { zoneHeader } from "./format.js";

/**
 * @typedef {{name: string, header: string, unit: string, help: string}} Column
 * @typedef {Record<"report" | "slow" | "diff" | "hosts", Column[]>} Columns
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
 * @property {string} complete_until What comes after this has so far arrived from only some of the agents.
 * @property {{since: string, until: string} | null} data
 * @property {number} hosts
 * @property {number} quantum_ns
 * @property {number} overdue_ns If the newest data is older than this, more should have come.
 * @property {string[]} host_groups
 * @property {string[]} label_keys
 * @property {string[]} events
 *
 * @typedef {object} Context What a view is drawn from.
 * @property {Overview} overview
 * @property {Columns} columns
 * @property {import("./span.js").Span} span
 * @property {import("./alerts.js").Alert | null} alert The one whose link was followed.
 * @property {(call: string, parameters?: URLSearchParams) => Promise<any>} ask Fails once another view is wanted.
 * @property {(id: string, load: () => Promise<Child[]>, meanwhile?: Child) => HTMLElement} later
 *   A place for a panel that may be slow, and so is loaded only when all else is drawn.
 *
 * @typedef {object} Drawing What a view makes.
 * @property {Child[]} content
 * @property {string | null} [dataUntil] The end of the selection's data, if the view knows it.
 * @property {import("./state.js").Changes} [choices] What it chose by itself, which a copied link must fix.
 *
 * @typedef {import("./dom.js").Child} Child
 */

/** The aggregator was not reached, so this says nothing about what was asked. */
class Unreachable extends Error {}

/**
 * Losing the aggregator is left to the whole page, which then keeps what it has.
 * @param {unknown} error
 */
export function unlessUnreachable(error) {
  if (error instanceof Unreachable) throw error;
  return null;
}

/**
 * A panel shows its own failure.
 * @param {unknown} error
 */
export const asFailure = (error) => unlessUnreachable(error) ?? failure(error);

const NO_ANSWER = "The aggregator does not answer.";
const SIGN_IN = "You are no longer signed in. Reload the page to sign in again.";

/** What the page calls the options that the server's messages name. @type {Record<string, string>} */
const OPTION_WORDS = {
  since: "from", until: "to", at: "the split", vs: "B", "group-by": "grouping by", fields: "the columns",
  sort: "the order", limit: "the limit", "time-quantum": "the step", "host-group": "group", host: "host",
  label: "label", vm: "VM", "vm-label": "VM label", vcpu: "vCPU", class: "class", "ev-name": "reason",
  event: "event", "fail-above": "the threshold", alert: "alert",
};

/**
 * A message that was written for the command line. What it says that agents need stays, as that is typed there.
 * @param {string} message
 */
export function inPageWords(message) {
  return message.replace(/(?<=^|[ (])(?<!need )--([a-z-]+)/g, (option, name) =>
    (Object.hasOwn(OPTION_WORDS, name) ? OPTION_WORDS[name] : option));
}

/** @param {string[]} notes */
export function footnotes(notes) {
  return [...new Set(notes)].map((note) => el("p", { className: "note" }, inPageWords(note)));
}

/**
 * @param {string} call
 * @param {URLSearchParams} [parameters]
 */
export function apiUrl(call, parameters) {
  // Not relative, as fetch() refuses the user name that the page's own address may hold.
  return new URL(`api/v1/${call}?${parameters ?? ""}`, location.origin + location.pathname).href;
}

/** @param {unknown} cause */
function unanswered(cause) {
  throw new Unreachable(NO_ANSWER, { cause });
}

/**
 * @param {string} call
 * @param {URLSearchParams | undefined} parameters
 * @param {AbortSignal} signal
 * @param {number} [zoneAt] The server reads and words times in the zone that the browser has at this time.
 * @returns {Promise<any>}
 */
export async function ask(call, parameters, signal, zoneAt = Date.now()) {
  const headers = { "Kvmstat-Zone": zoneHeader(zoneAt) };
  const response = /** @type {Response} */ (
    await fetch(apiUrl(call, parameters), { signal, headers, redirect: "manual" }).catch(unanswered));
  // All of the aggregator's answers are JSON. The others are a proxy's: its error, or its way to a sign-in page.
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  if (response.status === 401 || (!isJson && response.status <= 403)) throw new Unreachable(SIGN_IN);
  if (!isJson) throw new Unreachable(`${NO_ANSWER} A proxy gave status ${response.status}.`);
  const answer = await response.json().catch(unanswered);
  if (response.ok) return answer;
  throw new Error(inPageWords(answer.error ?? `The server answered with status ${response.status}.`));
}
