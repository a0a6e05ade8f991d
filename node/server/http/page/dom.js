// Builds elements. Strings only ever become text, so keys and zones can't turn into markup.

/** @typedef {Record<string, string | number>} Attributes Names that start with -- are CSS variables. */
/** @typedef {Node | string} Child */

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, String(value));
  }
  element.append(...children);
  return element;
}

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => HTMLElement} */
export const html = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(id: string) => HTMLInputElement} */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * Changes only what differs, so that focus, selected text and animations outlast a refresh.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, children) {
  children.forEach((child, index) => {
    const fresh = typeof child === "string" ? new Text(child) : child;
    const old = parent.childNodes[index];
    if (!old) parent.append(fresh);
    else if (old instanceof Element && old.cloneNode().isEqualNode(fresh.cloneNode()))
      fill(old, [...fresh.childNodes]);
    else if (!old.isEqualNode(fresh)) old.replaceWith(fresh);
  });
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
}

/** @type {(number: number) => string} */
export const whole = (number) => Math.round(number).toLocaleString("en");

/** @type {(number: number) => string} */
export const compact = (number) =>
  number < 1e5
    ? whole(number)
    : number.toLocaleString("en", {notation: "compact", maximumSignificantDigits: 3});

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(fraction: number) => string} */
export const percent = (fraction) =>
  fraction.toLocaleString("en", {style: "percent", maximumSignificantDigits: 3});
