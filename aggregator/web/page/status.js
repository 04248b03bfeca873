// status.js: tells how old the data on the screen is, and whether it is stale.
import { byId, printable } from "./dom.js";
import { age, dateTimeZone } from "./format.js";

/**
 * @typedef {object} Freshness Of what is on the screen. Times are milliseconds by the server's clock.
 * @property {number} now When it was asked for.
 * @property {number} dataUntil NaN without data.
 * @property {number} overdue How old the newest data may be.
 * @property {boolean} live The view reaches the present.
 */

export const REFRESH_MS = 15e3;
// A live view is stale when one refresh has been missed, and the next is late.
const STALE_MS = 2.5 * REFRESH_MS;

/** @type {Freshness | null} */
let shown = null;
let answeredAt = 0, problem = "";

/** @param {Freshness | null} freshness Null if no data is on the screen. */
export function noteAnswer(freshness) {
  [shown, answeredAt, problem] = [freshness, Date.now(), ""];
  showStatus();
}

/** @param {string} message Why what is on the screen could not be renewed. */
export function noteFailure(message) {
  problem = message;
  showStatus();
}

/** @returns {{state: string, text: string, warning?: string}} */
function judge() {
  if (!shown) return { state: "none", text: "" };
  const { now, dataUntil, overdue, live } = shown, waited = Date.now() - answeredAt;
  const old = Number.isNaN(dataUntil) ? "no data" : `data ${age(now + waited - dataUntil)} old`;
  const stale = (/** @type {string} */ warning) => ({ state: "stale", text: `stale, ${old}`, warning });
  if (problem || (live && waited > STALE_MS)) {
    return stale(`${problem || "The aggregator has not answered."} This is what it said at ${dateTimeZone(now)}.`);
  }
  if (!live) return { state: "past", text: `past, ${old}` };
  if (Number.isNaN(dataUntil)) return { state: "none", text: old };
  if (now - dataUntil > overdue) {
    return stale(`There is no data after ${dateTimeZone(dataUntil)}. Hosts tells whether the agents are running.`);
  }
  return { state: "live", text: `live, ${old}` };
}

export function showStatus() {
  const { state, text, warning = "" } = judge(), banner = byId("stale");
  document.body.dataset.state = state;
  document.getElementById("status")?.replaceChildren(text);
  // A screen reader speaks each change.
  if (banner.textContent !== printable(warning)) banner.textContent = printable(warning);
}
