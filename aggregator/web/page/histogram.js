// histogram.js: the distribution of latencies.
import { baseAxis, plot, valueAxis } from "./charts.js";
import { colour, showTip } from "./dom.js";
import { amount, counted, duration, percent } from "./format.js";

/** @typedef {import("./api.js").Row} Row */

// Each bar joins whole buckets of the server's, which has eight to a power of two.
const BAR_STARTS = Array.from({ length: 128 }, (_, bar) => 2 ** (bar >> 1) * (bar % 2 ? 1.5 : 1));

/**
 * @param {Row[]} rows
 * @returns {{count: number, share: number}[]} For each of BAR_STARTS.
 */
function distribution(rows) {
  const counts = BAR_STARTS.map(() => 0);
  let total = 0;
  for (const [lowest, count] of rows.flatMap((row) => row.histogram ?? [])) {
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
  const highest = Math.max(...[...all, ...(before ?? [])].map(({ share }) => share));
  const top = Math.min(2 * Math.ceil(Math.sqrt(highest) / 2), 10);
  const shares = valueAxis((root) => percent(root * root));
  const y = { ...shares, max: top, ticks: { ...shares.ticks, count: 3 } };
  const scales = { x: baseAxis(min, max, decades), y };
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
