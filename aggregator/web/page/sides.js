// sides.js: chooses the two sides of a diff: before and after a time, or two values of a key.
import { askAlerts, onsetOf } from "./alerts.js";
import { select } from "./dom.js";
import { rfc3339 } from "./format.js";
import { timeField } from "./forms.js";
import { fixed, reportQuery } from "./span.js";
import { current, narrowedTo } from "./state.js";

/**
 * @typedef {import("./api.js").Context} Context
 * @typedef {import("./state.js").Changes} Changes
 *
 * @typedef {object} Sides
 * @property {Changes} a
 * @property {Changes} b
 * @property {string[]} names
 * @property {import("./dom.js").Child[]} fields With which the reader chooses others.
 * @property {() => Changes} chosen What the fields hold.
 * @property {string} [obstacle] Why there is nothing to compare.
 */

/**
 * Unless the URL says where, the window is split where an alert's trouble began, or else in half.
 * @param {Context} context
 * @returns {Promise<Sides>}
 */
export async function beforeAndAfter(context) {
  const { since, until, step, at: given } = context.span;
  const alerts = context.alert ? [context.alert] : (await askAlerts(context)).filter(({ event }) => event);
  const middle = Math.round((since + until) / 2 / step) * step;
  const at = [given ?? NaN, ...alerts.map(onsetOf)].find((ms) => since < ms && ms < until) ?? middle;
  const field = timeField("Split the window at", at), shown = field.value;
  return {
    a: fixed({ since, until: at }),
    b: fixed({ since: at, until }),
    names: ["before", "after"],
    fields: ["Split at", field],
    // A local time can stand for two instants.
    chosen: () => ({ at: rfc3339(field.value === shown ? at : Date.parse(field.value)) }),
  };
}

/**
 * The changes that drop the selection's filter on one key. Labels of other keys stay.
 * @param {string} key
 * @returns {Changes}
 */
function widened(key) {
  const [[parameter, globs]] = Object.entries(narrowedTo({ [key]: "" }));
  return { [parameter]: globs.slice(0, -1) };
}

/**
 * Whether the selection names this value of a key.
 * @param {string} key
 * @param {string} value
 */
function isSelected(key, value) {
  const [[parameter, globs]] = Object.entries(narrowedTo({ [key]: value }));
  return globs.every((glob) => current().getAll(parameter).includes(glob));
}

/**
 * Of a host's label, B is the newest value. Of another key it is the selected one, and A is all the others.
 * @param {Context} context
 * @param {string} key
 * @returns {Promise<Sides>}
 */
export async function byKey({ span, ask }, key) {
  // The key's own filter would leave nothing to compare with.
  /** @type {{values: string[], a: string | null, b: string | null}} */
  const { values, a: older, b: newest } = await ask("sides", reportQuery(span, { ...widened(key), compare: key }));
  const selected = values.find((value) => isSelected(key, value)), hasOrder = key.startsWith("label:");
  const b = current().get("b") ?? (hasOrder ? newest : selected ?? newest) ?? "";
  const a = current().get("a") ?? (hasOrder && [selected, older].find((value) => value && value !== b) || "");
  /** @type {[string, string][]} */
  const choices = values.map((value) => [value, value]);
  const first = select("A", [["", "all the others"], ...choices], a), second = select("B", choices, b);
  const few = values.length ? `only ${values[0]}` : "no value of this key";
  return {
    a: a ? narrowedTo({ [key]: a }) : widened(key),
    b: narrowedTo({ [key]: b }),
    names: [a || "all the others", b],
    fields: ["A", first, "B", second],
    chosen: () => ({ a: first.value, b: second.value }),
    ...(a === b && { obstacle: "A and B are the same; choose another for one of them." }),
    ...(values.length < 2 && { obstacle: `This window has ${few}, so there is nothing to compare.` }),
  };
}
