// bar.js: the controls above every view: the views, the window, the selection and the theme.
import { el, select, switcher } from "./dom.js";
import { localIso, zone } from "./format.js";
import { fixed } from "./span.js";
import { FILTERS, NEW_TABLE, current, go, href, unescaped, withoutFilters } from "./state.js";

/** @typedef {import("./span.js").Span} Span */

const VIEWS = { explore: "Explore", alerts: "Alerts", diff: "Diff", hosts: "Hosts" };
const THEME_KEY = "kvmstat-theme";

/** The theme is the reader's, not the link's, so it is not in the URL. */
export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
}

function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if (localStorage.getItem(THEME_KEY) && localStorage.getItem(THEME_KEY) !== system) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, system === "dark" ? "light" : "dark");
  applyTheme();
  dispatchEvent(new PopStateEvent("popstate"));
}

/**
 * @param {string} label
 * @param {number} ms
 */
export function timeField(label, ms) {
  return el("input", { type: "datetime-local", step: "1", required: true, ariaLabel: label, value: localIso(ms) });
}

/**
 * A form that leads to another state of the page.
 * @param {() => import("./state.js").Changes} changes
 * @param {...import("./dom.js").Child} fields
 */
export function form(changes, ...fields) {
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    go(href(changes()));
  };
  return el("form", { onsubmit }, fields);
}

/** @param {Span} span */
function customWindow(span) {
  const from = timeField("From", span.since), to = timeField("To", span.until);
  const changes = () => fixed({ since: Date.parse(from.value), until: Date.parse(to.value) });
  const fields = form(changes, from, "to", to, zone(span.until), el("button", {}, "Apply"));
  return el("details", { className: "menu" }, el("summary", {}, "Custom"), fields);
}

/** @param {Span} span */
function moves({ since, until, now, step }) {
  const half = Math.ceil((until - since) / 2 / step) * step;
  /** @type {[text: string, title: string, since: number, until: number][]} */
  const targets = [
    ["‹", "Earlier", since - half, until - half],
    ["−", "Zoom out", since - half, until + half],
    ["›", "Later", Math.min(since + half, now - half), until + half],
  ];
  const links = targets.map(([text, title, from, to]) =>
    el("a", { href: href(fixed({ since: from, until: to })), title, ariaLabel: title }, text));
  return el("nav", { className: "switcher", ariaLabel: "Move the window" }, links);
}

/**
 * The link fixes the window, so that it still shows the same next week.
 * @param {Span} span
 */
function copyLink(span) {
  const button = el("button", { id: "copy", title: "Copy a link to this view, with its times fixed" }, "Copy link");
  button.onclick = async () => {
    const link = location.origin + location.pathname + href(fixed(span));
    try {
      await navigator.clipboard.writeText(link);
      button.textContent = "Copied";
    } catch {
      // A page has no clipboard over plain HTTP, or where the user has refused it.
      const field = el("input", { id: "link", value: link, readOnly: true, ariaLabel: "A link to this view" });
      button.replaceWith(field);
      field.focus();
      field.select();
    }
  };
  return button;
}

function breadcrumbs() {
  const crumbs = FILTERS.flatMap(({ parameter, noun }, index) => {
    const globs = current().getAll(parameter);
    if (!globs.length) return [];
    const up = el("a", { href: href({ ...withoutFilters(index + 1), ...NEW_TABLE }) }, globs.map(unescaped).join(", "));
    const without = href({ [parameter]: null, ...NEW_TABLE });
    const drop = el("a", { href: without, className: "drop", title: `Any ${noun}` }, "×");
    return el("span", { className: "crumb" }, el("span", { className: "faint" }, noun), up, drop);
  });
  const top = el("a", { href: href({ ...withoutFilters(), ...NEW_TABLE }) }, "Fleet");
  return el("nav", { id: "crumbs", className: "grow", ariaLabel: "Selection" }, top, crumbs);
}

function filterForm() {
  const kinds = FILTERS.filter(({ parameter }) => parameter !== "vcpu");
  const kind = select("Filter by", kinds.map(({ parameter, noun }) => [parameter, noun]), "host");
  const glob = el("input", { id: "filter", placeholder: "name, glob*, !not", ariaLabel: "Names", required: true });
  return form(() => ({ [kind.value]: glob.value.trim(), ...NEW_TABLE }), kind, glob);
}

/** @param {string[]} events */
function eventChooser(events) {
  const chooser = select("Kind of event", events.map((event) => [event, event]), current().get("event") ?? events[0]);
  chooser.onchange = () => go(href({ event: chooser.value, "ev-name": null }));
  return chooser;
}

/**
 * Both are missing where the server or the URL failed, and the bar must still offer a way out.
 * @param {import("./api.js").Overview} [overview]
 * @param {Span} [span]
 */
export function bar(overview, span) {
  const view = current().get("view") ?? "explore";
  const tabs = Object.entries(VIEWS).map(([name, text]) => {
    const target = href({ view: name === "explore" ? null : name, ...NEW_TABLE });
    return el("a", { href: target, ariaCurrent: String(name === view) }, text);
  });
  const presets = ["15m", "1h", "6h", "24h", "7d"].map((since) => ({
    text: since,
    href: href({ since, until: null }),
    chosen: !current().has("until") && since === (current().get("since") ?? "1h"),
  }));
  const home = el("a", { className: "brand", href: "?", title: `kvmstat ${overview?.version ?? ""}` },
    el("img", { src: "icon.svg", alt: "" }), "kvmstat");
  return [
    el(
      "div", { className: "top" },
      home,
      el("nav", { className: "tabs grow", ariaLabel: "Views" }, tabs),
      span?.live && el("span", { className: "live", title: "The page refreshes itself" }, "live"),
      switcher("Window", presets),
      span && [customWindow(span), moves(span), copyLink(span)],
      el("button", { id: "theme", onclick: toggleTheme, title: "Light or dark", ariaLabel: "Light or dark" }),
    ),
    el("div", { className: "where" }, breadcrumbs(), filterForm(), overview && eventChooser(overview.events)),
  ];
}
