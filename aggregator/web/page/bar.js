// bar.js: the controls above every view: the views, the window, the link, the theme and the selection.
import { el } from "./dom.js";
import { NEW_TABLE, href } from "./state.js";
import { VIEWS, currentView } from "./views.js";
import { where } from "./where.js";
import { windowControls } from "./window.js";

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
 * The button outlasts refreshes, which renew its value.
 * @param {MouseEvent} event
 */
async function copyLink(event) {
  const button = /** @type {HTMLButtonElement} */ (event.currentTarget);
  try {
    await navigator.clipboard.writeText(button.value);
    button.textContent = "Copied";
  } catch {
    // A page has no clipboard over plain HTTP, or where the user has refused it.
    const field = el("input", { id: "copy", value: button.value, readOnly: true, ariaLabel: "A link to this view" });
    button.replaceWith(field);
    field.focus();
    field.select();
  }
}

/**
 * Much is missing where the server or the URL failed, and the bar must still offer a way out.
 * @param {Partial<import("./api.js").Context>} context
 * @param {import("./state.js").Changes} [link] What makes the URL show the same next week.
 */
export function bar({ overview, span }, link) {
  const view = currentView();
  const tabs = VIEWS.map(({ name, title }) =>
    el("a", { href: href({ view: name, ...NEW_TABLE }), ariaCurrent: String(name === view.name) }, title));
  const home = el("a", { className: "brand", href: "?", title: `kvmstat ${overview?.version ?? ""}` },
    el("img", { src: "icon.svg", alt: "" }), "kvmstat");
  const copy = link && el("button", {
    id: "copy", onclick: copyLink, value: location.origin + location.pathname + href(link),
    title: "Copy a link to this view, with its times fixed",
  }, "Copy link");
  return [
    el(
      "div", { className: "top" },
      home,
      el("nav", { className: "tabs grow", ariaLabel: "Views" }, tabs),
      el("span", { id: "status" }),
      view.hasWindow && windowControls(span),
      copy,
      el("button", { id: "theme", onclick: toggleTheme, title: "Light or dark", ariaLabel: "Light or dark" }),
    ),
    where(view.takes, overview),
  ];
}
