// patch.js: changes the document into a newly built tree, so that scrolling, focus and selected text stay.

// These have listeners that know their own elements, or a state of the reader's. Each is replaced whole or not at all.
const WHOLE = "form, select, input, code, canvas, details, .plot";

/** @param {Node} node */
const keyOf = (node) => (node instanceof HTMLElement ? node.id || `${node.tagName} ${node.dataset.key}` : "");

/**
 * Whether replacing it would close a menu, end a drag, or take away what is being typed or copied.
 * @param {Element} element
 */
function isInUse(element) {
  const selected = getSelection();
  return element.matches(":focus-within, [open], [data-edited], :has(.band:not([hidden]))") ||
    Boolean(element.matches("code") && selected && !selected.isCollapsed && selected.containsNode(element, true));
}

/**
 * @param {HTMLElement} old
 * @param {HTMLElement} wanted
 */
function patchAttributes(old, wanted) {
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The security policy forbids a style as an attribute.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
}

/**
 * @param {ChildNode | undefined} old
 * @param {ChildNode} wanted
 * @param {boolean} isRefresh
 * @returns {ChildNode} The one of the two that is to be in the document.
 */
function patchNode(old, wanted, isRefresh) {
  if (!(old instanceof HTMLElement && wanted instanceof HTMLElement)) return old?.isEqualNode(wanted) ? old : wanted;
  if (old.matches(WHOLE) || wanted.matches(WHOLE)) return isRefresh && isInUse(old) ? old : wanted;
  if (old.tagName !== wanted.tagName) return wanted;
  // A panel that is still to be loaded shows what it had until then.
  if (isRefresh && wanted.ariaBusy === "true") return old;
  patchAttributes(old, wanted);
  patchChildren(old, wanted, isRefresh);
  return old;
}

/**
 * Children are paired by their `id`, or else in order among those of one tag and `data-key`.
 * @param {HTMLElement} parent
 * @param {HTMLElement} wanted
 * @param {boolean} isRefresh
 */
function patchChildren(parent, wanted, isRefresh) {
  /** @type {Map<string, ChildNode[]>} */
  const unpaired = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    if (!unpaired.get(keyOf(node))?.push(node)) unpaired.set(keyOf(node), [node]);
  }
  const children = [...wanted.childNodes].map((node) => patchNode(unpaired.get(keyOf(node))?.pop(), node, isRefresh));
  const staying = new Set(children);
  for (const node of [...parent.childNodes]) {
    if (!staying.has(node)) node.remove();
  }
  let next = parent.firstChild;
  for (const node of children) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Gives `parent` the children of `wanted`. A refresh leaves alone those that the reader is using.
 * @param {HTMLElement} parent
 * @param {HTMLElement} wanted
 * @param {boolean} isRefresh
 */
export function patch(parent, wanted, isRefresh) {
  const focused = document.activeElement;
  patchChildren(parent, wanted, isRefresh);
  // An element loses the focus when it is moved or replaced.
  const heir = focused?.isConnected ? focused : document.getElementById(focused?.id ?? "");
  if (heir instanceof HTMLElement && heir !== document.activeElement) heir.focus({ preventScroll: true });
}
