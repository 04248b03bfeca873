// forms.js: fields and choosers that lead to another state of the page.
import { unlessUnreachable } from "./api.js";
import { el, select, switcher } from "./dom.js";
import { localIso } from "./format.js";
import { go, href } from "./state.js";
import { describe } from "./table.js";
import { vmLabelKeys } from "./tenants.js";

const MOST_LABEL_LINKS = 8;

/**
 * @param {string} label
 * @param {number} ms
 */
export function timeField(label, ms) {
  return el("input", { type: "datetime-local", step: "1", required: true, ariaLabel: label, value: localIso(ms) });
}

/**
 * @param {() => import("./state.js").Changes} changes
 * @param {...import("./dom.js").Child} fields
 */
export function form(changes, ...fields) {
  const element = el("form", {}, fields);
  element.oninput = () => (element.dataset.edited = "yes");
  element.onsubmit = (event) => {
    event.preventDefault();
    go(href(changes()));
  };
  return element;
}

/**
 * Links to `keys`, and to the key of each label of hosts and VMs. Many labels are a list instead.
 * @param {import("./api.js").Context} context
 * @param {string} label
 * @param {string[]} keys
 * @param {string} chosen
 * @param {(key: string) => import("./state.js").Changes} changes
 */
export async function keyChooser(context, label, keys, chosen, changes) {
  const { overview, columns } = context;
  const vmKeys = await vmLabelKeys(context).catch(unlessUnreachable) ?? [];
  const labels = [...overview.label_keys.map((key) => `label:${key}`), ...vmKeys.map((key) => `vm_label:${key}`)];
  const header = (/** @type {string} */ key) => (key ? describe(columns.report, key).header : "Before and after");
  const links = (/** @type {string[]} */ list) =>
    switcher(label, list.map((key) => ({ text: header(key), href: href(changes(key)), chosen: key === chosen })));
  if (labels.length <= MOST_LABEL_LINKS) return [links([...keys, ...labels])];
  const list = select(`${label} a label`, ["", ...labels].map((key) => [key, key ? header(key) : "Label…"]), chosen);
  list.onchange = () => list.value && go(href(changes(list.value)));
  return [links(keys), list];
}
