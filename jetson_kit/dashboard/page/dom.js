// Building elements. Text is only ever set as text, so nobody's words can become markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} [properties] Or just its classes.
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...children);
  return element;
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} attributes
 * @param {...Node} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @type {(text: string, onclick: () => unknown, className?: string) => HTMLButtonElement} */
export const button = (text, onclick, className = "") =>
  el("button", { type: "button", onclick, className }, text);

/** @type {(href: string, text: string, className?: string) => HTMLAnchorElement} */
export const link = (href, text, className = "button") => el("a", { href, className }, text);

/** @param {Record<string, string | number | null | undefined>} query Empty values are left out. */
export const queryText = (query) => String(new URLSearchParams(
  Object.entries(query).flatMap(([key, value]) => ((value ?? "") === "" ? [] : [[key, String(value)]]))));

/** The address of a view. @param {string} view @param {Parameters<typeof queryText>[0]} [query] */
export const to = (view, query = {}) => `#${view}?${queryText(query)}`.replace(/\?$/, "");

const ICONS = {
  live: "M3 7h12v10H3zM15 11l6-3v8l-6-3",
  alerts: "M6 16v-5a6 6 0 0 1 12 0v5l2 2H4zM10 21h4",
  search: "M4 10a6 6 0 1 0 12 0a6 6 0 1 0-12 0M15 15l6 6",
  ask: "M4 5h16v11h-9l-4 4v-4H4z",
  rules: "M4 7h9M17 7h3M4 17h3M11 17h9M13 4v6h4V4zM7 14v6h4v-6z",
  board: "M7 7h10v10H7zM10 3v4M14 3v4M10 17v4M14 17v4M3 10h4M3 14h4M17 10h4M17 14h4",
  theme: "M20 14a8 8 0 1 1-10-10a7 7 0 0 0 10 10",
  leave: "M10 4H5v16h5M10 12h11M17 8l4 4l-4 4",
  warning: "M12 4l10 16H2zM12 10v4M12 17v.1",
  check: "M5 13l5 5l9-11",
  left: "M15 5l-7 7l7 7",
  right: "M9 5l7 7l-7 7",
};

/** @param {keyof typeof ICONS} name */
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

/** @param {string} title @param {string | null} back The view above. @param {...HTMLElement} actions */
export const heading = (title, back, ...actions) =>
  el("div", "row heading",
    ...(back ? [el("a", { href: back, className: "button quiet", ariaLabel: "Back" }, icon("left"))] : []),
    el("h1", "grow", title), ...actions);

/**
 * Leaves equal text alone, so that a selection survives and a screen reader stays quiet.
 * @param {HTMLElement} element @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @param {HTMLElement} pill @param {string} text @param {string} [tone] */
export function setPill(pill, text, tone = "") {
  setText(pill, text);
  pill.className = `pill ${tone}`;
}

/**
 * For parts with no handlers in them.
 * @param {HTMLElement} parent @param {Node[]} children
 */
export function setChildren(parent, children) {
  const same = (/** @type {Node} */ node, /** @type {number} */ index) =>
    node.isEqualNode(parent.childNodes[index]);
  if (children.length !== parent.childNodes.length || !children.every(same)) {
    parent.replaceChildren(...children);
  }
}

/** @param {HTMLSelectElement} select @param {string[][]} choices Values with their texts. */
export function setChoices(select, choices) {
  const chosen = select.value;
  setChildren(select, choices.map(([value, text]) => el("option", { value }, text ?? value)));
  if (choices.some(([value]) => value === chosen)) select.value = chosen;
}

/** @param {...string[]} choices */
export function chooser(...choices) {
  const select = el("select");
  setChoices(select, choices);
  return select;
}

/**
 * Keeps one part for each item in `parent`, in order.
 * @template Item
 * @param {HTMLElement} parent
 * @param {(item: Item) => string} keyOf
 * @param {(item: Item) => Part<Item>} build
 * @returns {(items: Item[], state: State) => void}
 */
export function keyed(parent, keyOf, build) {
  /** @type {Map<string, Part<Item>>} */
  let parts = new Map();
  return (items, state) => {
    const before = parts;
    parts = new Map(items.map((item) => [keyOf(item), before.get(keyOf(item)) ?? build(item)]));
    for (const [key, part] of before) if (!parts.has(key)) part.element.remove();
    items.forEach((item, index) => {
      const part = /** @type {Part<Item>} */ (parts.get(keyOf(item)));
      if (parent.children[index] !== part.element) {
        parent.insertBefore(part.element, parent.children[index] ?? null);
      }
      part.update(item, state);
    });
  };
}

/**
 * Makes a row or a grid one stop of the Tab key, with the arrow keys inside it.
 * @param {HTMLElement} parent
 * @returns {() => void} To call when the children have changed.
 */
export function arrowKeys(parent) {
  const items = () => /** @type {HTMLElement[]} */ ([...parent.children]);
  const stopAt = (/** @type {HTMLElement | undefined} */ stop) =>
    items().forEach((each) => (each.tabIndex = each === stop ? 0 : -1));
  parent.addEventListener("focusin", () => stopAt(items().find((each) => each.contains(document.activeElement))));
  parent.addEventListener("keydown", (event) => {
    const all = items();
    const at = all.findIndex((each) => each.contains(document.activeElement));
    const columns = all.filter((each) => each.offsetTop === all[0].offsetTop).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, Home: -at, End: all.length - 1 - at }[event.key];
    if (step === undefined || event.altKey || !all[at + step]) return;
    event.preventDefault();
    all[at + step].focus();
  });
  return () => stopAt(items().find((each) => each.getAttribute("tabindex") === "0") ?? items()[0]);
}

/** Shows its children above the page, until it is closed. @param {string} title @param {...Node} children */
export function openDialog(title, ...children) {
  const dialog = el("dialog", { ariaLabel: title, onclose: () => dialog.remove() });
  dialog.append(el("div", "stack padded",
    el("div", "row unbroken", el("h2", "grow", title), button("Close", () => dialog.close())), ...children));
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  document.body.appendChild(dialog).showModal();
  return dialog;
}

let toastTimer = 0;

/** @param {string} text @param {...HTMLElement} actions */
export function toast(text, ...actions) {
  const box = /** @type {HTMLElement} */ (document.getElementById("toast"));
  box.replaceChildren(el("span", "words", text), ...actions);
  box.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.hidden = true), 3000 + 40 * text.length + 4000 * actions.length);
}

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
