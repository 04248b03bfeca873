// charts.js: a measure over time, and the distribution of latencies, drawn by Chart.js.
import { colour, el, hideTip, showTip } from "./dom.js";
import { amount, counted, dateTime, duration } from "./format.js";
import { fixed, ticks } from "./span.js";
import { go, href } from "./state.js";

/**
 * @typedef {import("./api.js").Row} Row
 * @typedef {import("./span.js").Span} Span
 * @typedef {import("chart.js").Chart} Chart
 * @typedef {{since: number, fired: number, until: number, text: string}} Mark An alert.
 */

const { Chart } = /** @type {{Chart: typeof import("chart.js").Chart}} */ (/** @type {unknown} */ (window));
Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.events = [];
Chart.defaults.font.family = "system-ui, sans-serif";
Chart.defaults.font.size = 11;
Chart.defaults.plugins.legend.display = false;

/** Frees the charts of a view that is gone. */
export function releaseCharts() {
  for (const chart of Object.values(Chart.instances)) {
    if (!chart.canvas.isConnected) chart.destroy();
  }
}

/**
 * A chart has a size only once it is in the document.
 * @param {string} label
 * @param {import("chart.js").ChartConfiguration<any>} config
 * @param {(chart: Chart, box: HTMLElement) => void} listen
 */
function plot(label, config, listen) {
  const canvas = el("canvas", { role: "img", ariaLabel: label });
  const box = el("div", { className: "plot", onpointerleave: hideTip }, canvas);
  box.addEventListener("shown", () => listen(new Chart(canvas, config), box));
  return box;
}

/** @param {(value: number) => string} format */
function valueAxis(format) {
  const callback = (/** @type {number} */ value) => value && format(value);
  return {
    beginAtZero: true,
    grace: "8%",
    grid: { color: colour("grid"), drawBorder: false, tickLength: 4 },
    ticks: { color: colour("faint"), maxTicksLimit: 5, callback },
  };
}

/**
 * @param {number} min
 * @param {number} max
 * @param {(width: number) => {value: number, label: string}[]} makeTicks
 */
function baseAxis(min, max, makeTicks) {
  /** @param {import("chart.js").Scale} scale */
  const setTicks = (scale) => Object.assign(scale, { ticks: makeTicks(scale.chart.width) });
  return {
    type: "linear", min, max, offset: false,
    grid: { drawOnChartArea: false, offset: false, color: colour("line"), borderColor: colour("line"), tickLength: 4 },
    ticks: { color: colour("faint"), maxRotation: 0, autoSkip: false },
    afterBuildTicks: setTicks,
    afterTickToLabelConversion: setTicks,
  };
}

/**
 * Shades each alert from its onset, with a flag where it fired.
 * @param {Mark[]} marks
 */
function marksPlugin(marks) {
  const wash = colour("bad-wash"), ink = colour("bad");
  return {
    id: "marks",
    beforeDatasetsDraw(/** @type {Chart} */ { ctx, chartArea: { left, top, width, height }, scales }) {
      const x = (/** @type {number} */ ms) => scales.x.getPixelForValue(ms);
      ctx.save();
      ctx.clip(new Path2D(`M${left} 0h${width}v${top + height}h${-width}z`));
      for (const [style, shape] of /** @type {[string, (mark: Mark) => string][]} */ ([
        [wash, (mark) => `M${x(mark.since)} ${top}H${x(mark.until)}v${height}H${x(mark.since)}z`],
        [ink, (mark) => `M${x(mark.fired) - 4} ${top - 5}h8l-3.5 6v${height - 1}h-1v${1 - height}z`],
      ])) {
        ctx.fillStyle = style;
        ctx.fill(new Path2D(marks.map(shape).join("")));
      }
      ctx.restore();
    },
  };
}

/**
 * Dragging across the chart makes that part the window.
 * @param {HTMLElement} box
 * @param {(x: number) => number} timeAt
 * @param {number} step
 */
function zoomOnDrag(box, timeAt, step) {
  const band = el("div", { className: "band", hidden: true });
  let anchor = 0;
  box.append(band);
  box.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    anchor = event.offsetX;
    band.hidden = false;
    band.style.width = "0";
    box.setPointerCapture(event.pointerId);
  });
  box.addEventListener("pointermove", ({ offsetX }) => {
    band.style.left = `${Math.min(anchor, offsetX)}px`;
    band.style.width = `${Math.abs(offsetX - anchor)}px`;
  });
  box.addEventListener("pointerup", ({ offsetX }) => {
    if (band.hidden || Math.abs(offsetX - anchor) < 6) return;
    const since = Math.floor(timeAt(Math.min(anchor, offsetX)) / step) * step;
    const until = Math.ceil(timeAt(Math.max(anchor, offsetX)) / step) * step;
    if (since < until) go(href(fixed({ since, until })));
  });
  box.addEventListener("lostpointercapture", () => (band.hidden = true));
}

/**
 * A point in the middle of each step, and a break in the line where steps have no data.
 * @param {Map<number, Row>} rows
 * @param {string} field
 * @param {Span} span
 */
function points(rows, field, { since, until, step }) {
  return [...rows].flatMap(([start, row]) => {
    const x = (Math.max(start, since) + Math.min(start + step, until)) / 2;
    return [{ x, y: row[field] }, ...(rows.has(start + step) ? [] : [{ x, y: NaN }])];
  });
}

/**
 * @param {{label: string, field: string, tint: string}} measure
 * @param {Row[]} series A row for each step.
 * @param {Span} span
 * @param {Mark[]} marks
 */
export function timeChart({ label, field, tint }, series, span, marks) {
  const rows = new Map(series.map((row) => [Date.parse(row.quantum), row]));
  const data = points(rows, field, span);
  const isAlone = (/** @type {number} */ index) => !(data[index - 1]?.y >= 0) && !(data[index + 1]?.y >= 0);
  const line = {
    data, fill: "origin", borderWidth: 1.6, borderJoinStyle: "round",
    borderColor: colour(tint), pointBackgroundColor: colour(tint), backgroundColor: colour(`${tint}-wash`),
    pointRadius: data.map((_, index) => (isAlone(index) ? 2 : 0)),
  };
  const scales = { x: baseAxis(span.since, span.until, (width) => ticks(span, width / 70)), y: valueAxis(duration) };
  const config = {
    type: "line", data: { datasets: [line] }, options: { scales, layout: { padding: { top: 6 } } },
    plugins: [marksPlugin(marks)],
  };
  return plot(`${label} over time`, config, (chart, box) => {
    const timeAt = (/** @type {number} */ x) =>
      Math.min(Math.max(chart.scales.x.getValueForPixel(x) ?? 0, span.since), span.until);
    zoomOnDrag(box, timeAt, span.step);
    box.addEventListener("pointermove", (event) => {
      const ms = timeAt(event.offsetX), start = ms - (ms % span.step), row = rows.get(start);
      const alerts = marks.filter((mark) => mark.since <= ms && ms <= mark.until).slice(0, 3);
      const facts = row
        ? [`mean ${duration(row.mean_t)}, p99 ${duration(row.p99_t)}`, `${amount(row.rate)} exits a second`]
        : ["no exits"];
      showTip(event, [dateTime(start), ...facts, ...alerts.map((mark) => `Alert: ${mark.text}`)]);
    });
  });
}

// Each bar joins whole buckets of the server's, which has eight to a power of two.
const BAR_STARTS = Array.from({ length: 128 }, (_, bar) => 2 ** (bar >> 1) * (bar % 2 ? 1.5 : 1));

/**
 * @param {Row[]} rows
 * @returns {{count: number, share: number}[]} For each of BAR_STARTS.
 */
function distribution(rows) {
  const counts = BAR_STARTS.map(() => 0);
  let total = 0;
  for (const [lowest, count] of rows.flatMap((row) => row.histogram)) {
    counts[Math.max(0, BAR_STARTS.findLastIndex((start) => start <= lowest))] += count;
    total += count;
  }
  return counts.map((count) => ({ count, share: (100 * count) / total }));
}

/**
 * @param {Row[]} series All of the window.
 * @param {Row[]} early Its start, which is drawn as an outline so that a shift shows.
 */
export function histogramChart(series, early) {
  const all = distribution(series), before = early.length ? distribution(early) : null;
  const first = all.findIndex(({ count }) => count), last = all.findLastIndex(({ count }) => count);
  const edge = (/** @type {number} */ bar) => Math.log10(BAR_STARTS[bar]);
  // The square root keeps the tail in sight, where the time often goes.
  const outline = (/** @type {typeof all} */ bars) => [
    { x: edge(first), y: 0 },
    ...bars.slice(first, last + 2).map(({ share }, index) => ({ x: edge(first + index), y: Math.sqrt(share) })),
  ];
  const shape = { stepped: "before", pointRadius: 0, borderWidth: 1.2 };
  const filled = { fill: "origin", borderColor: colour("accent"), backgroundColor: colour("accent-fill") };
  const datasets = [
    before && { ...shape, data: outline(before), borderColor: colour("ink"), borderDash: [3, 2] },
    { ...shape, ...filled, data: outline(all) },
  ].filter(Boolean);
  const min = Math.floor(edge(first)), max = Math.ceil(edge(last + 1));
  const decades = (/** @type {number} */ width) =>
    Array.from({ length: max - min + 1 }, (_, index) => ({ value: min + index, label: duration(10 ** (min + index)) }))
      .filter((_, index, list) => index % Math.ceil((list.length * 48) / width) === 0);
  const scales = { x: baseAxis(min, max, decades), y: valueAxis((root) => `${amount(root * root)}%`) };
  const config = { type: "line", data: { datasets }, options: { scales, layout: { padding: { top: 6 } } } };
  return plot("Distribution of exit latencies", config, (chart, box) => {
    box.addEventListener("pointermove", (event) => {
      const ns = 10 ** (chart.scales.x.getValueForPixel(event.offsetX) ?? 0);
      const bar = Math.max(0, BAR_STARTS.findLastIndex((start) => start <= ns));
      showTip(event, [
        `${duration(BAR_STARTS[bar])} to ${duration(BAR_STARTS[bar + 1])}`,
        `${counted(all[bar].count, "exit")}, ${amount(all[bar].share)}%`,
        ...(before ? [`at first ${amount(before[bar].share)}%`] : []),
      ]);
    });
  });
}
