// window.js: the controls that choose the window of time.
import { el, switcher } from "./dom.js";
import { form, timeField } from "./forms.js";
import { zone } from "./format.js";
import { HOUR, MINUTE, fixed } from "./span.js";
import { current, href } from "./state.js";

/** @typedef {import("./span.js").Span} Span */

function presets() {
  return switcher("Window", ["15m", "1h", "6h", "24h", "7d"].map((since) => ({
    text: since,
    href: href({ since, until: null }),
    chosen: !current().has("until") && since === (current().get("since") ?? "1h"),
  })));
}

/** @param {{since: number, until: number}} span */
function custom({ since, until }) {
  const from = timeField("From", since), to = timeField("To", until);
  const times = () => ({ since: Date.parse(from.value), until: Date.parse(to.value) });
  const onclick = () => to.setCustomValidity(times().since >= times().until ? "The end must be after the start." : "");
  const fields = form(() => fixed(times()), from, "to", to, zone(until), el("button", { onclick }, "Apply"));
  return el("details", { id: "custom", className: "menu" }, el("summary", {}, "Custom"), fields);
}

/**
 * A window that would pass the present keeps its length, and follows the present from then on.
 * @param {number} since
 * @param {number} length
 * @param {number} now
 */
function windowHref(since, length, now) {
  if (since + length < now) return href(fixed({ since, until: since + length }));
  const [size, unit] = length % HOUR ? length % MINUTE ? [1e3, "s"] : [MINUTE, "m"] : [HOUR, "h"];
  return href({ since: `${Math.ceil(length / size)}${unit}`, until: null });
}

/** @param {Span} span */
function moves({ since, until, now, step, live }) {
  const length = Math.max(step, Math.floor((until - since) / step) * step), half = Math.ceil(length / 2 / step) * step;
  /** @type {[text: string, title: string, target: string | null][]} */
  const targets = [
    ["‹", "Earlier", windowHref(since - half, length, now)],
    ["−", "Zoom out", windowHref(since - half, 2 * length, now)],
    ["›", "Later", live ? null : windowHref(since + half, length, now)],
  ];
  const links = targets.map(([text, title, target]) =>
    el("a", { title, ariaLabel: title, ...(target ? { href: target } : { ariaDisabled: "true" }) }, text));
  return el("nav", { id: "moves", className: "switcher", ariaLabel: "Move the window" }, links);
}

/** @param {Span} [span] Missing where the server or the URL failed. */
export function windowControls(span) {
  const shown = span ?? { since: Date.now() - HOUR, until: Date.now() };
  return [presets(), custom(shown), span && span.since < span.until && moves(span)];
}
