// names.js: shows names so that they are short, and still differ.

const PHONE = matchMedia("(width < 700px)");

/**
 * @param {string[]} a
 * @param {string[]} b
 */
function sharedStart(a, b) {
  const first = a.findIndex((character, index) => character !== b[index]);
  return first < 0 ? a.length : first;
}

/**
 * @param {string[]} name Its characters.
 * @param {Set<number>} places Those that must show, each with as much of what follows it as there is room for.
 * @param {number} room
 */
function elide(name, places, room) {
  for (let width = room >> 1; ; width--) {
    const starts = [...places].map((place) => Math.min(place, name.length - width));
    const shown = name.map((_, index) => starts.some((start) => start <= index && index < start + width));
    const kept = name.flatMap((character, index) => (shown[index] ? character : shown[index - 1] ? "…" : []));
    if (kept.length <= room || width === 1) return kept.join("");
  }
}

/**
 * A long name keeps its start, its end, and each place where it parts from another of the names.
 * @param {string[]} names
 * @returns {(name: string) => string} For any of `names`.
 */
export function shortener(names) {
  const room = PHONE.matches ? 16 : 36, all = [...new Set(names)].map((name) => [...name]);
  return (text) => {
    const name = [...text];
    if (name.length <= room) return text;
    return elide(name, new Set([0, ...all.map((other) => sharedStart(name, other))]), room);
  };
}

/**
 * The names that several VMs of one host have.
 * @param {import("./api.js").Row[]} rows
 * @returns {(row: import("./api.js").Row) => boolean} Whether a row's VM has such a name.
 */
export function namesakes(rows) {
  const place = (/** @type {import("./api.js").Row} */ row) => `${row.host}\0${row.vm}`;
  const mark = (/** @type {import("./api.js").Row} */ row) => row.vm_id ?? row.pid;
  const marks = new Map(rows.map((row) => [place(row), mark(row)]));
  const shared = new Set(rows.filter((row) => marks.get(place(row)) !== mark(row)).map(place));
  return (row) => shared.has(place(row));
}
