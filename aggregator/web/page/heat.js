// heat.js: works out, for each row of a heat map, how much slower than usual it was at each step.

/**
 * @typedef {import("./api.js").Row} Row
 *
 * @typedef {object} Lane One host, VM or reason.
 * @property {Row} keys
 * @property {Float64Array} values For each step; NaN where it had no exits.
 * @property {number} usual
 * @property {number} peak The highest ratio to `usual` that lasted, so that one stall does not rank a lane.
 */

// A lane's usual level is this quantile of its steps, so a rise shows even if it fills most of the window.
const USUAL_QUANTILE = 0.3;
// A host that was slow all along has no rise to show. So no host's usual level counts for more than this
// margin over this quantile of its group, which leaves an older generation of hardware in peace.
const PEER_QUANTILE = 0.9, PEER_MARGIN = 1.15;

/**
 * Of the numbers, leaving out NaN.
 * @param {ArrayLike<number>} values
 * @param {number} fraction
 */
function quantile(values, fraction) {
  const sorted = Float64Array.from(values).sort();
  const count = sorted.findLastIndex((value) => value >= 0) + 1;
  return sorted[Math.floor(fraction * (count - 1))];
}

/**
 * The highest median of three steps in a row.
 * @param {Float64Array} values
 */
function lastingPeak(values) {
  const present = values.filter((value) => value >= 0);
  let peak = Math.min(...present);
  for (let index = 2; index < present.length; index++) {
    const a = present[index - 2], b = present[index - 1], c = present[index];
    peak = Math.max(peak, Math.min(a, b), Math.min(Math.max(a, b), c));
  }
  return peak;
}

/**
 * @param {Lane[]} lanes
 * @param {(own: number, peers: {median: number, high: number}) => number} choose
 */
function compareWithGroup(lanes, choose) {
  /** @type {Map<unknown, Lane[]>} */
  const groups = new Map();
  for (const lane of lanes) {
    // The lanes of VMs are all of one host, but only some name its group.
    const group = "vm" in lane.keys ? null : lane.keys.host_group;
    if (!groups.get(group)?.push(lane)) groups.set(group, [lane]);
  }
  for (const group of groups.values()) {
    const levels = group.map((lane) => lane.usual);
    const peers = { median: quantile(levels, 0.5), high: quantile(levels, PEER_QUANTILE) };
    for (const lane of group) lane.usual = choose(lane.usual, peers);
  }
}

/**
 * @param {Row[]} rows
 * @param {{keys: string[], field: string, start: number, step: number, steps: number, againstPeers: boolean}} shape
 * @returns {Lane[]} The worst first.
 */
export function makeLanes(rows, { keys, field, start, step, steps, againstPeers }) {
  /** @type {Map<string, Lane>} */
  const byName = new Map();
  /** @type {Map<string, number>} */
  const indexes = new Map();
  for (const row of rows) {
    const name = keys.map((key) => row[key]).join("\0");
    const lane = byName.get(name) ?? {
      keys: Object.fromEntries(keys.map((key) => [key, row[key]])),
      values: new Float64Array(steps).fill(NaN), usual: 0, peak: 0,
    };
    const index = indexes.get(row.quantum) ?? (Date.parse(row.quantum) - start) / step;
    indexes.set(row.quantum, index);
    byName.set(name, lane);
    // Two vendors' reasons may share a name: the slower shows.
    lane.values[index] = Math.max(lane.values[index] || 0, row[field]);
  }
  const lanes = [...byName.values()];
  for (const lane of lanes) lane.usual = Math.max(1, quantile(lane.values, USUAL_QUANTILE));
  if (againstPeers) {
    compareWithGroup(lanes, (_, peers) => peers.median);
  } else if (keys.at(-1) === "host") {
    compareWithGroup(lanes, (own, peers) => Math.min(own, peers.high * PEER_MARGIN));
  }
  for (const lane of lanes) lane.peak = lastingPeak(lane.values) / lane.usual;
  return lanes.sort((a, b) => b.peak - a.peak);
}
