// dom.js: builds elements. Text only ever becomes text nodes, so a name cannot be markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * Spells out what would be invisible or would reorder its neighbours, as the terminal's tables do.
 * @param {string} text
 */
export function printable(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => {
    const code = character.codePointAt(0) ?? 0;
    return code < 0x80 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16).padStart(4, "0")}`;
  });
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Child | Child[])} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) {
    if (child) element.append(typeof child === "string" ? printable(child) : child);
  }
  return element;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * A colour of style.css, for drawing on a canvas.
 * @param {string} name
 */
export function colour(name) {
  // light-dark() is resolved only where a colour is used.
  const probe = byId("tip");
  probe.style.outlineColor = `var(--${name})`;
  return getComputedStyle(probe).outlineColor;
}

/**
 * @param {string} id
 * @param {Child[]} heading
 * @param {...(Child | Child[])} body
 */
export function card(id, heading, ...body) {
  return el("section", { id, className: "card" }, el("header", {}, heading), ...body);
}

/**
 * Links of which one is the current choice.
 * @param {string} label
 * @param {{text: string, href: string, chosen: boolean}[]} choices
 */
export function switcher(label, choices) {
  const links = choices.map(({ text, href, chosen }) => el("a", { href, ariaCurrent: String(chosen) }, text));
  return el("nav", { className: "switcher", ariaLabel: label }, links);
}

/**
 * @param {string} label
 * @param {[value: string, text: string][]} choices
 * @param {string} chosen
 */
export function select(label, choices, chosen) {
  const options = choices.map(([value, text]) => el("option", { value, selected: value === chosen }, text));
  return el("select", { ariaLabel: label }, options);
}

/** Pushes what follows it in a heading to the right. */
export const spacer = () => el("span", { className: "grow" });

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const failure = (error) => el("p", { className: "failure", role: "alert" }, messageOf(error));

/**
 * Lets a refresh know the element again when others have come before it.
 * @param {string} key
 * @param {HTMLElement} element
 */
export function keyed(key, element) {
  element.dataset.key = key;
  return element;
}

/**
 * @param {{clientX: number, clientY: number}} pointer
 * @param {string[]} lines The first is the heading.
 */
export function showTip({ clientX, clientY }, lines) {
  const tip = byId("tip");
  tip.replaceChildren(...lines.map((line, index) => el(index ? "div" : "b", {}, line)));
  tip.hidden = false;
  tip.style.left = `${Math.min(clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${Math.min(clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
}

export function hideTip() {
  byId("tip").hidden = true;
}
