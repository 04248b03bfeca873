// heatmap.js: hosts, VMs or reasons against time. The server says how much worse than usual each was, and ranks them.
import { footnotes } from "./api.js";
import { card, colour, el, hideTip, keyed, printable, showTip, switcher } from "./dom.js";
import { counted, dateTime, times } from "./format.js";
import { namesakes, shortener } from "./names.js";
import { reportQuery, roundStep, ticks } from "./span.js";
import { current, drillHref, go, href } from "./state.js";

/**
 * @typedef {import("./explore.js").Depth} Depth
 * @typedef {import("./api.js").Row} Row
 *
 * @typedef {Row & {ratios: (number | null)[], peak: number | null, measure: string, worse: boolean,
 *   since: string, until: string}} HeatRow Its times are those of the stretch in which it was worse.
 * @typedef {{since: string, quantum_ns: number, steps: number, rows: HeatRow[], notes: string[]}} Heat
 *
 * @typedef {HeatRow & {name: string, target: Row}} Lane `target` is what a click selects.
 * @typedef {{start: number, step: number, steps: number}} Grid
 */

export const LEVELS = {
  host: { noun: "host", plural: "Hosts", groupBy: "host" },
  vm: { noun: "VM", plural: "VMs", groupBy: "vm_id" },
  ev_name: { noun: "reason", plural: "Reasons", groupBy: "ev_name" },
};
const MEASURES = { any: "Worst", latency: "Latency", overhead: "Overhead", waiting: "Waiting" };
/** The least ratio of each colour, --heat-0 and up. */
const THRESHOLDS = [0, 0.75, 1.25, 1.4, 1.6, 2.5, 4];
const NAMED_LANES = 14;
const CROWD_PIXELS = 96;
// Bounds the cells that a large fleet makes the server send.
const MOST_CELLS = 32000, MOST_STEPS = 120, LEAST_STEPS = 12;

/** @param {number | null} ratio */
const shade = (ratio) => (ratio === null ? -1 : THRESHOLDS.findLastIndex((least) => ratio >= least));
const measure = () => Object.keys(MEASURES).find((name) => name === current().get("heat")) ?? "any";

/**
 * @param {import("./api.js").Context} context
 * @param {Depth} depth
 * @param {import("./state.js").Changes} more
 * @returns {Promise<Heat>}
 */
export function askHeat({ ask, overview, span }, depth, more = {}) {
  const affordable = depth === "host" ? MOST_CELLS / overview.hosts : Infinity;
  const mostSteps = Math.max(LEAST_STEPS, Math.min(MOST_STEPS, affordable));
  const step = roundStep(Math.max(span.step, (span.until - span.since) / (mostSteps + 1)));
  const shape = { "group-by": LEVELS[depth].groupBy, "time-quantum": `${step}ms`, measure: measure() };
  return ask("heat", reportQuery(span, { ...shape, ...more }));
}

/**
 * What selects each row, and what tells it from the others.
 * @param {HeatRow[]} rows
 * @param {Depth} depth
 * @param {(row: Row) => string} vmName
 * @returns {Lane[]}
 */
function makeLanes(rows, depth, vmName) {
  if (depth !== "vm") {
    return rows.map((row) => ({ ...row, name: row[depth], target: { [depth]: row[depth] } }));
  }
  const hasNamesake = namesakes(rows), uses = new Map();
  for (const { vm } of rows) uses.set(vm, (uses.get(vm) ?? 0) + 1);
  return rows.map((row) => {
    const { host, vm, vm_id, pid } = row, isAlone = uses.get(vm) === 1;
    // Without its host, the link follows a VM through its moves.
    const target = { ...(!(isAlone && vm_id) && { host }), vm, vm_id, pid: hasNamesake(row) && pid };
    const mark = isAlone ? "" : ` · ${hasNamesake(row) ? vm_id ?? pid : host}`;
    return { ...row, target, name: vmName(row) + mark };
  });
}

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
  lanes.forEach(({ ratios }, index) => {
    const first = Math.floor((index * rowCount) / lanes.length) * steps;
    ratios.forEach((ratio, at) => (shades[first + at] = Math.max(shades[first + at], shade(ratio))));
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
    const ratio = (/** @type {Lane} */ lane) => lane.ratios[at] ?? 0;
    return { at, lane: sharing.reduce((worst, lane) => (ratio(lane) > ratio(worst) ? lane : worst)) };
  };
  canvas.onpointerleave = hideTip;
  canvas.onclick = (event) => {
    scrollTo(0, 0);
    go(drillHref(under(event).lane.target));
  };
  canvas.onpointermove = (event) => {
    const { at, lane } = under(event), ratio = lane.ratios[at];
    const fact = ratio === null ? "no exits, or no past to compare with" : `${times(ratio)} the usual`;
    showTip(event, [lane.name, dateTime(grid.start + at * grid.step), fact]);
  };
  return canvas;
}

/** @param {Grid} grid */
function timeAxis({ start, step, steps }) {
  const mapped = { since: start, until: start + steps * step };
  const labels = ticks(mapped, Math.max(3, innerWidth / 130)).map(({ value, label }) => {
    const tick = el("span", {}, label);
    tick.style.left = `${(100 * (value - start)) / (steps * step)}%`;
    return tick;
  });
  return el("div", { className: "axis" }, labels);
}

/** @param {Lane} lane */
function peakOf({ peak, worse, measure: which }) {
  const remark = worse && which !== "latency" && el("small", {}, ` ${which}`);
  return el("span", { className: worse ? "hot" : "" }, peak === null ? "–" : times(peak), remark);
}

/**
 * @param {Lane[]} lanes
 * @param {Grid} grid
 * @param {string} noun
 */
function map(lanes, grid, noun) {
  const named = lanes.length <= NAMED_LANES + 6 ? lanes : lanes.slice(0, NAMED_LANES);
  const crowd = lanes.slice(named.length), shorten = shortener(named.map(({ name }) => name));
  const names = named.map(({ name, target }) =>
    keyed(name, el("a", { href: drillHref(target), title: printable(name) }, shorten(name))));
  return [
    el("div", { className: "names" }, names),
    el("div", { className: "lanes" }, field(named, named.length, grid)),
    el("div", { className: "peaks", title: "The highest ratio that lasted" }, named.map(peakOf)),
    crowd.length > 0 && el("div", { className: "names faint" }, counted(crowd.length, `more ${noun}`)),
    crowd.length > 0 && el("div", { className: "crowd" }, field(crowd, Math.min(crowd.length, CROWD_PIXELS), grid)),
  ];
}

/** @param {Depth} depth */
function heading(depth) {
  const key = THRESHOLDS.map((least, index) =>
    el("span", { className: `heat-${index}` }, ["better", "usual"][index] ?? `×${least}`));
  const choices = Object.entries(MEASURES).map(([name, text]) =>
    ({ text, href: href({ heat: name === "any" ? null : name }), chosen: name === measure() }));
  return [
    el("h2", {}, LEVELS[depth].plural),
    el("span", { className: "faint grow" }, "against the time before, worst first; click one to go down"),
    el("span", { className: "key" }, key),
    switcher("Measure", choices),
  ];
}

/**
 * @param {Heat | HTMLElement} heat Or why there is none.
 * @param {Depth} depth
 * @param {(row: Row) => string} vmName
 */
export function heatCard(heat, depth, vmName) {
  if (heat instanceof HTMLElement) return card("heat", heading(depth), heat);
  const grid = { start: Date.parse(heat.since), step: heat.quantum_ns / 1e6, steps: heat.steps };
  const lanes = makeLanes(heat.rows, depth, vmName);
  const body = lanes.some(({ peak }) => peak !== null) &&
    el("div", { className: "heat" }, map(lanes, grid, LEVELS[depth].noun), timeAxis(grid));
  return card("heat", heading(depth), body, footnotes(heat.notes));
}
