// Fields with their hints, and each problem shown at the field that has it.
import { messageOf, Refusal } from "./api.js";
import { el, setText } from "./dom.js";

let fields = 0;

/**
 * @param {string} label @param {HTMLElement} control
 * @param {{key?: string, hint?: string | Node, beside?: HTMLElement[]}} [options] `key` is its key in the rules file.
 */
export function field(label, control, { key, hint = "", beside } = {}) {
  const id = (control.id = `field-${++fields}`);
  const notes = el("div", { id: `${id}-notes`, className: "notes" }, el("p", "problem"), el("p", "muted", hint));
  control.setAttribute("aria-describedby", notes.id);
  const isGroup = control instanceof HTMLDivElement;
  if (isGroup) Object.assign(control, { role: "group", ariaLabel: label, tabIndex: -1 });
  const element = el("div", "field", isGroup ? el("span", {}, label) : el("label", { htmlFor: id }, label),
    beside ? el("div", "row unbroken", control, ...beside) : control, notes);
  if (key) element.dataset.key = key;
  return element;
}

/** @param {string} label @param {Partial<HTMLInputElement>} [properties] */
export function checkbox(label, properties = {}) {
  const input = el("input", { type: "checkbox", ...properties });
  return { input, element: el("label", "check", input, el("span", {}, label)) };
}

/**
 * Runs `work`, and shows what was refused. Nothing that was typed is lost.
 * @param {HTMLElement} form @param {HTMLElement} general For a problem that is no field's.
 * @param {() => Promise<unknown>} work
 */
export async function showingProblems(form, general, work) {
  if (form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  const error = await work().then(() => null, (/** @type {unknown} */ failure) => failure);
  form.ariaBusy = null;
  const problems = new Map(Object.entries(error instanceof Refusal ? error.fields : {}));
  const isAtFields = problems.size > 0;
  /** @type {HTMLElement | undefined} */
  let first;
  for (const each of /** @type {NodeListOf<HTMLElement>} */ (form.querySelectorAll(".field[data-key]"))) {
    const [key, control] = [each.dataset.key ?? "", /** @type {HTMLElement} */ (each.querySelector("[aria-describedby]"))];
    setText(/** @type {HTMLElement} */ (each.querySelector(".problem")), problems.get(key) ?? "");
    control.ariaInvalid = String(problems.has(key));
    if (!problems.delete(key)) continue;
    each.closest("details")?.setAttribute("open", "");
    first ??= control;
  }
  setText(general, isAtFields ? [...problems.values()].join("\n") : error ? messageOf(error) : "");
  first?.focus();
}

/** The keys whose values differ, so that the file keeps the rest as it was written. @param {Record<string, unknown>} before @param {Record<string, unknown>} after */
export const differences = (before, after) =>
  Object.fromEntries(Object.entries(after).filter(([key, value]) => JSON.stringify(value) !== JSON.stringify(before[key])));
