// Drawing a region on the live picture. The picture ignores every touch until Draw is pressed.
import { button, el, setText } from "./dom.js";
import { field } from "./form.js";
import { isPart, livePicture, shape } from "./picture.js";

const SMALLEST_BOX = 0.03;

/** @param {Region | null} first @param {() => void} [onChange] */
export function regionEditor(first, onChange = () => {}) {
  const picture = livePicture();
  const { shapes } = picture;
  const typed = el("input", { autocomplete: "off", spellcheck: false });
  /** @type {Point[]} */
  let corners = [];
  /** @type {Point | null} */
  let start = null;
  /** @type {Region | null} What counts while this has no region of its own. */
  let inherited = null;
  /** @type {string[]} */
  const earlier = [];
  let isDrawing = false;

  /** What is no list of numbers goes to the dashboard as typed, which says what is wrong. @returns {Region | string | null} */
  function read() {
    const numbers = typed.value.split(/[\s,[\]]+/).filter(Boolean).map(Number);
    if (!numbers.length) return null;
    if (numbers.length < 4 || numbers.length % 2 || !numbers.every(Number.isFinite)) return typed.value;
    return numbers.length === 4 ? numbers : numbers.flatMap((x, index) => (index % 2 ? [] : [/** @type {Point} */ ([x, numbers[index + 1]])]));
  }

  function redraw() {
    const region = read();
    const dots = corners.map(([x, y]) => shape([x - 0.004, y - 0.007, x + 0.004, y + 0.007]));
    const shown = Array.isArray(region) ? [shape(region)] : isPart(inherited) ? [shape(inherited, "inherited")] : [];
    shapes.replaceChildren(...shown, ...dots);
    shapes.classList.toggle("drawing", isDrawing);
    setText(draw, isDrawing ? "Done" : region ? "Draw it again" : "Draw a region");
    setText(note, isDrawing ? "Drag a box, or tap the corners of a shape."
      : region ? "Only the marked region counts." : isPart(inherited) ? "The camera's own region counts, which is dashed." : "The whole picture counts.");
    draw.classList.toggle("primary", isDrawing);
    [remove.hidden, undo.hidden] = [!region, !earlier.length];
  }

  /** @param {string} text */
  function set(text) {
    typed.value = text;
    onChange();
    redraw();
  }

  /** @param {PointerEvent} event @returns {Point} */
  function pointOf(event) {
    const box = shapes.getBoundingClientRect();
    const fraction = (/** @type {number} */ value) => Math.round(1000 * Math.min(1, Math.max(0, value))) / 1000;
    return [fraction((event.clientX - box.left) / box.width), fraction((event.clientY - box.top) / box.height)];
  }

  /** @param {Point} from @param {Point} until */
  function boxBetween([x1, y1], [x2, y2]) {
    const isLarge = Math.abs(x1 - x2) > SMALLEST_BOX && Math.abs(y1 - y2) > SMALLEST_BOX;
    return isLarge ? [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)] : null;
  }

  /** @param {boolean} drawing @param {string} [text] */
  function turn(drawing, text = typed.value) {
    [isDrawing, corners] = [drawing, []];
    set(text);
  }
  const remember = () => earlier.push(typed.value);
  const note = el("p", "muted grow");
  const draw = button("", () => turn(!isDrawing && remember() > 0), "small");
  const remove = button("Remove the region", () => remember() && turn(false, ""), "small");
  const undo = button("Undo", () => turn(false, earlier.pop()), "small");

  shapes.onpointerdown = (event) => {
    if (!isDrawing) return;
    start = pointOf(event);
    shapes.setPointerCapture(event.pointerId);
  };
  shapes.onpointermove = (event) => {
    const box = start && boxBetween(start, pointOf(event));
    if (box) turn(true, box.join(", "));
  };
  shapes.onpointerup = (event) => {
    // A box is whole when it is let go, and the page can be scrolled again.
    if (start && boxBetween(start, pointOf(event))) turn(false);
    else if (start) set(corners.push(start) >= 3 ? corners.flat().join(", ") : typed.value);
    start = null;
  };
  shapes.onpointercancel = () => (start = null);
  typed.oninput = () => turn(false);
  typed.value = first?.flat().join(", ") ?? "";
  redraw();

  const hint = "Fractions of the picture: left, top, right, bottom, such as 0.5, 0, 1, 0.5. For another shape, give x and y of each corner.";
  const element = el("div", "stack tight", el("div", "card large", picture.element), el("div", "row", note, undo, remove, draw),
    el("details", {}, el("summary", {}, "Type the region"), field("Region", typed, { key: "region", hint })));

  /** @param {CameraState} camera @param {Region | null} [fallback] */
  function show(camera, fallback = null) {
    inherited = fallback;
    picture.show(camera);
    redraw();
  }
  return { element, read, show, clear: () => remove.click() };
}
