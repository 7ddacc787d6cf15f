// @ts-check
// Names and messages come from clients and users, so they only ever become text nodes.

/** @typedef {Node | string} Content */

/** Lists are cut here, and search finds the rest. That keeps a large mesh quick. */
export const MOST_ROWS = 100;

export const search = /** @type {HTMLInputElement} */ (document.getElementById("search"));

/** @param {string} tag @param {string} className @param {...Content} content */
export function el(tag, className, ...content) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...content);
  return element;
}

/** @param {string} id @param {...Content} content */
export function show(id, ...content) {
  document.getElementById(id)?.replaceChildren(...content);
}

/** @template T @param {string[]} headings @param {T[]} items @param {(item: T) => Content[]} cells @param {string} none */
export function table(headings, items, cells, none) {
  if (items.length === 0) return el("p", "quiet", none);
  const row = (/** @type {string} */ tag, /** @type {Content[]} */ all) => el("tr", "", ...all.map((cell) => el(tag, "", cell)));
  const rows = items.slice(0, MOST_ROWS).map((item) => row("td", cells(item)));
  const rest = items.length > MOST_ROWS ? el("p", "quiet", `and ${items.length - MOST_ROWS} more`) : "";
  return el("div", "", el("table", "", row("th", headings), ...rows), rest);
}

/** @template T @param {T[]} items @param {(item: T) => string} text */
export function matching(items, text) {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  return words.length === 0 ? items : items.filter((item) => words.every((word) => text(item).toLowerCase().includes(word)));
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {...Content} content */
export function shape(tag, attributes, ...content) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...content);
  return element;
}
