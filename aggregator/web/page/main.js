// main.js: draws the view that the URL asks for, and again when the URL or the data changes.
import { alertsView } from "./alerts.js";
import { ask } from "./api.js";
import { applyTheme, bar } from "./bar.js";
import { releaseCharts } from "./charts.js";
import { diffView } from "./diff.js";
import { byId, el, failure, hideTip, printable } from "./dom.js";
import { exploreView } from "./explore.js";
import { hostsView } from "./hosts.js";
import { askTimes, readSpan } from "./span.js";
import { FILTERS, current, go, unescaped } from "./state.js";

const REFRESH_MS = 15e3;
const VIEWS = new Map([["alerts", alertsView], ["diff", diffView], ["hosts", hostsView]]);

/** @type {import("./api.js").Columns} Asked for once. */
let columns;
let drawing = new AbortController();
let wantsRefresh = false;

/** @param {AbortSignal} signal */
async function build(signal) {
  let overview, span;
  try {
    [overview, columns] = await Promise.all([ask("overview", undefined, signal), columns ?? ask("columns")]);
    span = readSpan(overview, await askTimes(signal));
    const view = VIEWS.get(current().get("view") ?? "") ?? exploreView;
    const content = await view({ overview, columns, span, signal });
    return { controls: bar(overview, span), content, live: span.live };
  } catch (error) {
    return { controls: bar(overview, span), content: [failure(error)], live: !overview || Boolean(span?.live) };
  }
}

/** A refresh must not close a menu, end a drag, or take away what is being typed or copied. */
function isInUse() {
  const busy = "details[open], input:focus, select:focus, .band:not([hidden])";
  return Boolean(document.querySelector(busy)) || !getSelection()?.isCollapsed;
}

async function draw(isRefresh = false) {
  drawing.abort();
  const { signal } = (drawing = new AbortController());
  const view = byId("view");
  wantsRefresh = false;
  view.ariaBusy = String(!isRefresh);
  const { controls, content, live } = await build(signal);
  if (signal.aborted) return;
  wantsRefresh = live;
  if (isRefresh && isInUse()) return;

  const focused = document.activeElement?.id;
  hideTip();
  byId("bar").replaceChildren(...controls);
  view.replaceChildren(el("div", {}, content));
  releaseCharts();
  for (const plot of view.querySelectorAll(".plot")) plot.dispatchEvent(new Event("shown"));
  if (focused && focused !== "filter") document.getElementById(focused)?.focus({ preventScroll: true });
  const names = FILTERS.flatMap(({ parameter }) => current().getAll(parameter)).map(unescaped);
  document.title = printable([...names.reverse(), "kvmstat"].join(" · "));
  view.ariaBusy = "false";
  performance.mark("drawn");
}

function refresh() {
  if (wantsRefresh && !document.hidden && !isInUse()) draw(true);
}

/** @param {MouseEvent} event */
function followLink(event) {
  const clicked = /** @type {Element} */ (event.target);
  for (const menu of document.querySelectorAll("details[open]")) {
    if (!menu.contains(clicked)) menu.removeAttribute("open");
  }
  const isSelecting = !getSelection()?.isCollapsed;
  const link = clicked.closest("a") ?? (isSelecting ? null : clicked.closest("tbody tr")?.querySelector("a"));
  const target = link?.getAttribute("href");
  if (!target?.startsWith("?") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link?.closest("tbody, .alert")) scrollTo(0, 0);
  go(target);
}

applyTheme();
addEventListener("click", followLink);
addEventListener("popstate", () => draw());
document.addEventListener("visibilitychange", refresh);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => draw());
setInterval(refresh, REFRESH_MS);
draw();
