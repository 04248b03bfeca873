// main.js: draws the view that the URL asks for, and again when the URL or the data changes.
import { askLinkedAlert } from "./alerts.js";
import { asFailure, ask } from "./api.js";
import { applyTheme, bar } from "./bar.js";
import { drawCharts } from "./charts.js";
import { byId, el, failure, hideTip, messageOf, printable } from "./dom.js";
import { patch } from "./patch.js";
import { MINUTE, NO_TIMES, askTimes, fixed, readSpan } from "./span.js";
import { FILTERS, current, go, unescaped } from "./state.js";
import { REFRESH_MS, noteAnswer, noteFailure, showStatus } from "./status.js";
import { currentView } from "./views.js";

/**
 * @typedef {import("./api.js").Context} Context
 * @typedef {import("./dom.js").Child} Child
 */

// The past changes too, though seldom: alerts end, and spooled data arrives.
const PAST_REFRESH_MS = 5 * MINUTE;
// A refresh waits for the drawing before it, unless that has hung for this long.
const HUNG_MS = MINUTE;

/** @type {import("./api.js").Columns} Asked for once. */
let columns;
let drawing = new AbortController();
let nextRefresh = Infinity;
/** @type {string | null} The URL whose data is on the screen. */
let shownSearch = null;

/**
 * @param {AbortSignal} signal
 * @param {Partial<Context>} known Gains what the bar needs, which it then has even if the view fails.
 * @param {Context["later"]} later
 */
async function build(signal, known, later) {
  const view = currentView();
  [known.overview, columns] = await Promise.all([
    ask("overview", undefined, signal), columns ?? ask("columns", undefined, signal)]);
  const overview = /** @type {import("./api.js").Overview} */ (known.overview);
  const span = (known.span = readSpan(overview, view.hasWindow ? await askTimes(signal) : NO_TIMES));
  if (span.since >= span.until) throw new Error("The window ends before it starts; choose another.");
  /** @type {Context["ask"]} */
  const asker = (call, parameters) => ask(call, parameters, signal, span.until);
  const alert = await askLinkedAlert(asker);
  const { content, dataUntil, choices } = await view.draw({ overview, columns, span, alert, ask: asker, later });

  const end = Math.min(Date.parse(dataUntil ?? overview.data?.until ?? ""), span.until);
  // What arrives after the end of this data would give the link's receiver other numbers.
  const until = span.live && dataUntil && span.since < end ? end : span.until;
  return {
    content,
    link: { ...(view.hasWindow && fixed({ since: span.since, until })), ...choices, alert: alert?.id ?? null },
    freshness: { now: span.now, dataUntil: end, overdue: overview.overdue_ns / 1e6, live: span.live },
  };
}

/**
 * @param {string} id
 * @param {Child[]} content
 * @param {boolean} isRefresh
 */
function show(id, content, isRefresh) {
  patch(byId(id), el("div", {}, content), isRefresh);
  byId(id).ariaBusy = "false";
  drawCharts();
}

/**
 * Loads the view, and then its slow panels.
 * @param {AbortSignal} signal
 * @param {Partial<Context>} known
 * @param {boolean} isRefresh
 * @returns {Promise<number>} How soon to do so again.
 */
async function load(signal, known, isRefresh) {
  /** @type {Map<string, () => Promise<Child[]>>} */
  const panels = new Map();
  const { content, link, freshness } = await build(signal, known, (id, loadPanel, meanwhile) => {
    panels.set(id, loadPanel);
    return el("div", { id, className: "late", ariaBusy: "true" }, meanwhile);
  });
  signal.throwIfAborted();
  show("bar", bar(known, link), isRefresh);
  show("view", content, isRefresh);
  shownSearch = location.search;
  noteAnswer(freshness);
  performance.mark("drawn");
  await Promise.all([...panels].map(async ([id, loadPanel]) => {
    const panel = await loadPanel().catch((error) => [asFailure(error)]);
    signal.throwIfAborted();
    show(id, panel, isRefresh);
  }));
  return freshness.live ? REFRESH_MS : PAST_REFRESH_MS;
}

async function draw() {
  drawing.abort();
  const { signal } = (drawing = new AbortController());
  const isRefresh = location.search === shownSearch;
  /** @type {Partial<Context>} */
  const known = {};
  let delay = REFRESH_MS;
  nextRefresh = Date.now() + HUNG_MS;
  if (!isRefresh) {
    const names = FILTERS.flatMap(({ parameter }) => current().getAll(parameter)).map(unescaped);
    document.title = printable([...names.reverse(), "kvmstat"].join(" · "));
    byId("view").ariaBusy = "true";
    shownSearch = null;
    hideTip();
  }
  try {
    delay = await load(signal, known, isRefresh);
  } catch (error) {
    if (signal.aborted) return;
    if (location.search === shownSearch) {
      noteFailure(messageOf(error));
    } else {
      // What is on the screen belongs to another URL. A retry must not close the menu in which this one is mended.
      const isRetry = byId("view").dataset.failed === location.search;
      show("bar", bar(known), isRetry);
      show("view", [failure(error)], false);
      byId("view").dataset.failed = location.search;
      noteAnswer(null);
    }
  }
  nextRefresh = Date.now() + delay;
  performance.mark("complete");
}

function tick() {
  showStatus();
  if (!document.hidden && Date.now() >= nextRefresh) draw();
}

/** @param {MouseEvent} event */
function onClick(event) {
  const clicked = /** @type {Element} */ (event.target);
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(clicked)) menu.removeAttribute("open");
  }
  const isSelecting = !getSelection()?.isCollapsed;
  const link = clicked.closest("a") ?? (isSelecting ? null : clicked.closest("tbody tr")?.querySelector("a"));
  const target = link?.getAttribute("href");
  if (!target?.startsWith("?") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link?.closest("tbody, .alert, .heat")) scrollTo(0, 0);
  go(target);
}

applyTheme();
addEventListener("click", onClick);
addEventListener("popstate", draw);
document.addEventListener("visibilitychange", tick);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
setInterval(tick, 1e3);
draw();
