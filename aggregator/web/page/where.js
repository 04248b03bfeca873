// where.js: the selection as a trail of filters, and the controls that change it.
import { el, select } from "./dom.js";
import { form } from "./forms.js";
import { FILTERS, NEW_TABLE, current, go, href, isOfLabels, unescaped, withLabel, withoutFilters } from "./state.js";

/** @typedef {typeof FILTERS[0]} Filter */

/**
 * The start of a VM's UUID is enough for a reader.
 * @param {string[]} globs
 */
const readable = (globs) => globs.map((glob) => unescaped(glob).replace(/(@\w{8})[\w-]{24,}$/, "$1…")).join(", ");

/**
 * Each label has a crumb of its own, so that it can be dropped alone.
 * @param {Filter} filter
 */
function crumbsOf(filter) {
  const { parameter, noun } = filter, globs = current().getAll(parameter);
  const up = href({ ...withoutFilters(FILTERS.indexOf(filter) + 1), ...NEW_TABLE });
  return (isOfLabels(filter) ? globs.map((glob) => [glob]) : [globs]).filter((own) => own.length).map((own) => {
    const without = href({ [parameter]: globs.filter((glob) => !own.includes(glob)), ...NEW_TABLE });
    return el(
      "span", { className: "crumb" },
      el("span", { className: "faint" }, noun),
      el("a", { href: up }, readable(own)),
      el("a", { href: without, className: "drop", title: "Drop this filter" }, "×"),
    );
  });
}

/**
 * The filters that a view cannot apply stay in the URL for the other views, and are only mentioned.
 * @param {Filter[]} taken
 */
function breadcrumbs(taken) {
  const ignored = FILTERS.filter((filter) => !taken.includes(filter) && current().has(filter.parameter))
    .map(({ parameter, noun }) => `${noun} ${readable(current().getAll(parameter))}`);
  return el(
    "nav", { id: "crumbs", className: "grow", ariaLabel: "Selection" },
    el("a", { href: href({ ...withoutFilters(), ...NEW_TABLE }) }, "Fleet"),
    taken.flatMap(crumbsOf),
    ignored.length > 0 &&
      el("span", { id: "ignored", className: "faint" }, `(not applied here: ${ignored.join("; ")})`),
  );
}

/** @param {Filter[]} taken */
function filterForm(taken) {
  const kinds = taken.filter(({ parameter }) => parameter !== "vcpu");
  const kind = select("Filter by", kinds.map(({ parameter, noun }) => [parameter, noun]), "host");
  const field = el("input", { id: "filter", ariaLabel: "Names", required: true });
  const isLabel = () => isOfLabels(kinds[kind.selectedIndex]);
  const hint = () => (isLabel() ? "key=value, key!=glob*" : kind.value === "class" ? "io, clock" : "name, glob*, !not");
  (kind.onchange = () => (field.placeholder = hint()))();
  const globs = () => (isLabel() ? withLabel(current().getAll(kind.value), field.value.trim()) : field.value.trim());
  return form(() => ({ [kind.value]: globs(), ...NEW_TABLE }), kind, field);
}

/** @param {string[]} events */
function eventChooser(events) {
  const chooser = select("Kind of event", events.map((event) => [event, event]), current().get("event") ?? events[0]);
  chooser.onchange = () => go(href({ event: chooser.value, "ev-name": null, class: null }));
  return chooser;
}

/**
 * @param {string[]} takes The parameters that the view applies.
 * @param {import("./api.js").Overview} [overview]
 */
export function where(takes, overview) {
  const taken = FILTERS.filter(({ parameter }) => takes.includes(parameter));
  const events = overview && takes.includes("event") && eventChooser(overview.events);
  return el("div", { className: "where" }, breadcrumbs(taken), filterForm(taken), events);
}
