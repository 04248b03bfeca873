// heatmap.js: hosts, VMs or reasons against time, the worst on top.
import { ask } from "./api.js";
import { card, colour, el, failure, hideTip, showTip, switcher } from "./dom.js";
import { counted, dateTime, duration, times } from "./format.js";
import { makeLanes } from "./heat.js";
import { reportQuery, roundStep, ticks } from "./span.js";
import { current, drillHref, go, href, isPinned } from "./state.js";

/**
 * @typedef {import("./heat.js").Lane} Lane
 * @typedef {{noun: string, plural: string, key: string, groupBy: string, keys: string[]}} Level
 *   `key` labels a lane, and `keys` are the columns in which the rows of `groupBy` differ.
 * @typedef {{start: number, step: number, steps: number, span: import("./span.js").Span, level: Level}} Grid
 */

/** The least ratio of each colour, --heat-0 and up. */
const THRESHOLDS = [0, 0.75, 1.25, 1.4, 1.6, 2.5, 4];
const NAMED_LANES = 14;
const CROWD_PIXELS = 96;
// Bounds the cells that a large fleet makes the server send.
const MOST_CELLS = 32000, MOST_STEPS = 120, LEAST_STEPS = 12;

/** @param {number} ratio */
const shade = (ratio) => THRESHOLDS.findLastIndex((least) => ratio >= least);
const measure = () => (current().get("heat") === "p99_t" ? "p99_t" : "mean_t");
const againstPeers = () => current().get("against") === "peers";

/**
 * The next thing to tell apart on the way down, or null at the bottom.
 * @param {import("./api.js").Overview} overview
 * @returns {Level | null}
 */
function heatLevel(overview) {
  const groups = overview.host_groups.length > 1 && !isPinned("host-group") ? ["host_group"] : [];
  const hosts = [...groups, "host"];
  if (!isPinned("host")) return { noun: "host", plural: "Hosts", key: "host", groupBy: hosts.join(), keys: hosts };
  // Under this grouping the server decides which VMs are the same, across restarts too.
  const vms = ["host_group", "host", "vm", "vm_id", "pid"];
  if (!isPinned("vm")) return { noun: "VM", plural: "VMs", key: "vm", groupBy: "vm_id", keys: vms };
  if (isPinned("ev-name")) return null;
  return { noun: "reason", plural: "Reasons", key: "ev_name", groupBy: "ev_name", keys: ["ev_name"] };
}

/** @param {Lane} lane */
const laneHref = (lane) => drillHref(lane.keys) ?? "";

/**
 * Each row of pixels shows the worst of the lanes that share it.
 * @param {Lane[]} lanes
 * @param {number} rowCount
 * @param {Grid} grid
 */
function paint(lanes, rowCount, { steps }) {
  const canvas = el("canvas", { width: steps, height: rowCount });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const shades = new Int8Array(steps * rowCount).fill(-1);
  lanes.forEach(({ values, usual }, index) => {
    const first = Math.floor((index * rowCount) / lanes.length) * steps;
    values.forEach((value, at) => (shades[first + at] = Math.max(shades[first + at], shade(value / usual))));
  });
  THRESHOLDS.forEach((_, wanted) => {
    pen.fillStyle = colour(`heat-${wanted}`);
    shades.forEach((found, at) => found === wanted && pen.fillRect(at % steps, Math.floor(at / steps), 1, 1));
  });
  return canvas;
}

/**
 * @param {Lane[]} lanes
 * @param {number} rowCount
 * @param {Grid} grid
 */
function field(lanes, rowCount, grid) {
  const canvas = paint(lanes, rowCount, grid);
  /** @param {MouseEvent} event */
  const under = ({ offsetX, offsetY }) => {
    const pick = (/** @type {number} */ part, /** @type {number} */ count) =>
      Math.max(0, Math.min(Math.floor(part * count), count - 1));
    const at = pick(offsetX / canvas.clientWidth, grid.steps), row = pick(offsetY / canvas.clientHeight, rowCount);
    const sharing = lanes.filter((_, index) => Math.floor((index * rowCount) / lanes.length) === row);
    const ratio = (/** @type {Lane} */ lane) => lane.values[at] / lane.usual || 0;
    return { at, lane: sharing.reduce((worst, lane) => (ratio(lane) > ratio(worst) ? lane : worst)) };
  };
  canvas.onpointerleave = hideTip;
  canvas.onclick = (event) => go(laneHref(under(event).lane));
  canvas.onpointermove = (event) => {
    const { at, lane: { keys, values, usual } } = under(event);
    const fact = `${duration(values[at])}: ${times(values[at] / usual)} the usual ${duration(usual)}`;
    showTip(event, [keys[grid.level.key], dateTime(grid.start + at * grid.step), values[at] >= 0 ? fact : "no exits"]);
  };
  return canvas;
}

/** @param {Grid} grid */
function timeAxis({ start, step, steps, span }) {
  const labels = ticks(span, Math.max(3, innerWidth / 130)).map(({ value, label }) => {
    const tick = el("span", {}, label);
    tick.style.left = `${(100 * (value - start)) / (steps * step)}%`;
    return tick;
  });
  return el("div", { className: "axis" }, labels);
}

/**
 * @param {Lane[]} lanes
 * @param {Grid} grid
 */
function map(lanes, grid) {
  const named = lanes.length <= NAMED_LANES + 6 ? lanes : lanes.slice(0, NAMED_LANES);
  const crowd = lanes.slice(named.length);
  const names = named.map((lane) => el("a", { href: laneHref(lane) }, lane.keys[grid.level.key]));
  const peaks = named.map(({ peak }) => el("span", { className: shade(peak) > 2 ? "hot" : "" }, times(peak)));
  return el(
    "div", { className: "heat" },
    el("div", { className: "names" }, names),
    el("div", { className: "lanes" }, field(named, named.length, grid)),
    el("div", { className: "peaks", title: "The highest ratio that lasted" }, peaks),
    crowd.length > 0 && [
      el("div", { className: "names faint" }, counted(crowd.length, `more ${grid.level.noun}`)),
      el("div", { className: "crowd" }, field(crowd, Math.min(crowd.length, CROWD_PIXELS), grid)),
    ],
    timeAxis(grid),
  );
}

/** @param {Level} level */
function heading({ plural }) {
  const key = THRESHOLDS.map((least, index) =>
    el("span", { className: `heat-${index}` }, ["faster", "usual"][index] ?? `×${least}`));
  return [
    el("h2", {}, plural),
    el("span", { className: "faint grow" }, "worst first; click one to go down"),
    el("span", { className: "key" }, key),
    switcher("Measure", [
      { text: "Mean", href: href({ heat: null }), chosen: measure() === "mean_t" },
      { text: "P99", href: href({ heat: "p99_t" }), chosen: measure() === "p99_t" },
    ]),
    switcher("Compared with", [
      { text: "vs usual", href: href({ against: null }), chosen: !againstPeers() },
      { text: "vs each other", href: href({ against: "peers" }), chosen: againstPeers() },
    ]),
  ];
}

/** @param {import("./api.js").Context} context */
export async function heatCard({ overview, span, signal }) {
  const level = heatLevel(overview);
  if (!level) return null;
  const affordable = level.key === "host" ? MOST_CELLS / overview.hosts : Infinity;
  const mostSteps = Math.max(LEAST_STEPS, Math.min(MOST_STEPS, affordable));
  const wanted = roundStep(Math.max(span.step, (span.until - span.since) / (mostSteps + 1)));
  const query = reportQuery(span, {
    "group-by": level.groupBy, "time-quantum": `${wanted}ms`, sort: "quantum",
    fields: ["quantum", ...level.keys, measure()].join(), ...(level.key === "ev_name" && { "no-idle": "yes" }),
  });
  try {
    /** @type {import("./api.js").Report} */
    const report = await ask("report", query, signal);
    const step = report.quantum_ns / 1e6, start = span.since - (span.since % step);
    const grid = { start, step, steps: Math.ceil((span.until - start) / step), span, level };
    const lanes = makeLanes(report.rows, { ...grid, keys: level.keys, field: measure(), againstPeers: againstPeers() });
    return lanes.length ? card("heat", heading(level), map(lanes, grid)) : null;
  } catch (error) {
    return card("heat", heading(level), failure(error));
  }
}
