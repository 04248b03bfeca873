// charts.js: what all charts share, and measures over time. Chart.js draws them.
import { colour, el, hideTip, showTip } from "./dom.js";
import { dateTime } from "./format.js";
import { fixed, ticks } from "./span.js";
import { go, href } from "./state.js";

/**
 * @typedef {import("./api.js").Row} Row
 * @typedef {import("./span.js").Span} Span
 * @typedef {import("chart.js").Chart} Chart
 *
 * @typedef {object} Marks
 * @property {{since: number, fired: number, until: number, text: string}[]} alerts
 * @property {import("./changes.js").Change[]} changes
 *
 * @typedef {object} Measure
 * @property {string} label
 * @property {(value: number) => string} format
 * @property {{name: string, tint: string, value: (row: Row) => number | null}[]} lines
 * @property {boolean} [isStacked]
 * @property {number} [most] What no value can exceed.
 */

const MARK_GAP_PIXELS = 12;

const { Chart } = /** @type {{Chart: typeof import("chart.js").Chart}} */ (/** @type {unknown} */ (window));
Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.events = [];
Chart.defaults.font.family = "system-ui, sans-serif";
Chart.defaults.font.size = 11;
Chart.defaults.plugins.legend.display = false;

/** Frees the charts that have left the document, and draws those that have entered it. */
export function drawCharts() {
  for (const chart of Object.values(Chart.instances)) {
    if (!chart.canvas.isConnected) chart.destroy();
  }
  for (const box of document.querySelectorAll(".plot")) box.dispatchEvent(new Event("shown"));
}

/**
 * A chart has a size only once it is in the document.
 * @param {string} label
 * @param {import("chart.js").ChartConfiguration<any>} config
 * @param {(chart: Chart, box: HTMLElement) => void} listen
 */
export function plot(label, config, listen) {
  const canvas = el("canvas", { role: "img", ariaLabel: label });
  const box = el("div", { className: "plot", onpointerleave: hideTip }, canvas);
  box.addEventListener("shown", () => listen(new Chart(canvas, config), box), { once: true });
  return box;
}

/** @param {(value: number) => string} format */
export function valueAxis(format) {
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
export function baseAxis(min, max, makeTicks) {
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
 * A rollout has a change for each host, and so many lines would hide the chart.
 * @param {number[]} places In ascending order.
 */
function spaced(places) {
  let last = -Infinity;
  return places.filter((place) => place - last >= MARK_GAP_PIXELS && (last = place));
}

/**
 * Shades each alert from its onset, with a flag where it fired. A change is a dashed line.
 * @param {Marks} marks
 */
function marksPlugin({ alerts, changes }) {
  const wash = colour("bad-wash"), ink = colour("bad"), pencil = colour("faint");
  return {
    id: "marks",
    afterDatasetsDraw(/** @type {Chart} */ { ctx, chartArea: { left, top, width, height }, scales }) {
      const x = (/** @type {number} */ ms) => scales.x.getPixelForValue(ms);
      ctx.save();
      ctx.clip(new Path2D(`M${left} 0h${width}v${top + height}h${-width}z`));
      for (const [style, shape] of /** @type {[string, (mark: Marks["alerts"][0]) => string][]} */ ([
        [wash, (mark) => `M${x(mark.since)} ${top}H${x(mark.until)}v${height}H${x(mark.since)}z`],
        [ink, (mark) => `M${x(mark.fired) - 4} ${top - 5}h8l-3.5 6v${height - 1}h-1v${1 - height}z`],
      ])) {
        ctx.fillStyle = style;
        ctx.fill(new Path2D(alerts.map(shape).join("")));
      }
      const places = spaced(changes.map(({ time }) => Math.round(x(time)) + 0.5));
      ctx.fillStyle = ctx.strokeStyle = pencil;
      ctx.setLineDash([3, 3]);
      ctx.stroke(new Path2D(places.map((at) => `M${at} ${top}v${height}`).join("")));
      ctx.fill(new Path2D(places.map((at) => `M${at} ${top - 6}l4 4l-4 4l-4 -4z`).join("")));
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
 * @param {Measure["lines"][0]} line
 * @param {Span} span
 */
function points(rows, { value }, { since, until, step }) {
  return [...rows].flatMap(([start, row]) => {
    const x = (Math.max(start, since) + Math.min(start + step, until)) / 2;
    return [{ x, y: value(row) ?? NaN }, ...(rows.has(start + step) ? [] : [{ x: x + 1, y: NaN }])];
  });
}

/**
 * @param {Measure} measure
 * @param {Map<number, Row>} rows
 * @param {Span} span
 */
function datasets({ lines, isStacked }, rows, span) {
  return lines.map((line, order) => {
    const data = points(rows, line, span), ink = colour(line.tint);
    const isAlone = (/** @type {number} */ index) => !(data[index - 1]?.y >= 0) && !(data[index + 1]?.y >= 0);
    const look = isStacked
      ? { fill: order ? "-1" : "origin", borderWidth: 0, backgroundColor: ink }
      : { fill: !order && "origin", borderWidth: 1.6, backgroundColor: colour(`${line.tint}-wash`) };
    return {
      ...look, label: line.name, data, borderJoinStyle: "round", borderColor: ink, pointBackgroundColor: ink,
      pointRadius: data.map((_, index) => (isAlone(index) ? 2 : 0)),
    };
  });
}

/**
 * What there is to say of the marks near a time.
 * @param {Marks} marks
 * @param {number} ms
 * @param {number} near
 */
function marksAt({ alerts, changes }, ms, near) {
  return [
    ...changes.filter(({ time }) => Math.abs(time - ms) <= near)
      .slice(0, 3).map(({ who, what }) => `${who}: ${what}`),
    ...alerts.filter(({ since, until }) => since <= ms && ms <= until).slice(0, 3).map(({ text }) => `Alert: ${text}`),
  ];
}

/**
 * @param {Measure} measure
 * @param {Row[]} series A row for each step.
 * @param {Span} span
 * @param {Marks} marks
 */
export function timeChart(measure, series, span, marks) {
  const { label, format, lines, isStacked, most = Infinity } = measure;
  const rows = new Map(series.map((row) => [Date.parse(row.quantum), row]));
  const isNearMost = series.some((row) => lines.some(({ value }) => (value(row) ?? 0) > 0.7 * most));
  const scales = {
    x: baseAxis(span.since, span.until, (width) => ticks(span, width / 70)),
    y: { ...valueAxis(format), stacked: isStacked, ...(isNearMost && { max: most }) },
  };
  const config = {
    type: "line", data: { datasets: datasets(measure, rows, span) }, plugins: [marksPlugin(marks)],
    options: { scales, layout: { padding: { top: 6 } } },
  };
  return plot(`${label} over time`, config, (chart, box) => {
    const timeAt = (/** @type {number} */ x) =>
      Math.min(Math.max(chart.scales.x.getValueForPixel(x) ?? 0, span.since), span.until);
    zoomOnDrag(box, timeAt, span.step);
    box.addEventListener("pointermove", (event) => {
      const ms = timeAt(event.offsetX), start = ms - (ms % span.step), row = rows.get(start);
      const facts = lines.flatMap(({ name, value }) => {
        const figure = row ? value(row) : null;
        return figure === null ? [] : `${name} ${format(figure)}`;
      });
      const near = (6 * (span.until - span.since)) / chart.chartArea.width;
      showTip(event, [dateTime(start), ...(facts.length ? facts : ["no data"]), ...marksAt(marks, ms, near)]);
    });
  });
}
