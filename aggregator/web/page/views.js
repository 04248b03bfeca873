// views.js: the page's views, and what each makes of the URL.
import { ALERT_FILTERS, alertsView } from "./alerts.js";
import { diffView } from "./diff.js";
import { exploreView } from "./explore.js";
import { hostsView } from "./hosts.js";
import { HOST_SELECTORS, SELECTORS, current } from "./state.js";

/**
 * @typedef {object} View
 * @property {string | null} name As the URL has it.
 * @property {string} title
 * @property {(context: import("./api.js").Context) => Promise<import("./api.js").Drawing>} draw
 * @property {string[]} takes The parameters of the selection that apply to it.
 * @property {boolean} hasWindow Otherwise it shows the present.
 */

/** @type {View[]} */
export const VIEWS = [
  { name: null, title: "Explore", draw: exploreView, takes: SELECTORS, hasWindow: true },
  { name: "alerts", title: "Alerts", draw: alertsView, takes: ALERT_FILTERS, hasWindow: true },
  { name: "diff", title: "Diff", draw: diffView, takes: SELECTORS, hasWindow: true },
  { name: "hosts", title: "Hosts", draw: hostsView, takes: HOST_SELECTORS, hasWindow: false },
];

export const currentView = () => VIEWS.find(({ name }) => name === current().get("view")) ?? VIEWS[0];
