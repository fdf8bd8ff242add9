// Live pictures. Each is asked for only when the last has arrived, and only while it can be seen.
import { address, call } from "./api.js";
import { el, setText, sleep, svg } from "./dom.js";
import { duration } from "./words.js";

const FRAME_MS = 200;
const OLD_AFTER_MS = 5000;
// A browser opens six connections to a host. The others are for the state and for questions.
const PARALLEL = 2;
// So that sixteen cameras cost the board no more than four.
const PICTURES_A_SECOND = 20;

/** @type {{element: HTMLElement, refresh: () => Promise<void>}[]} */
const queue = [];

async function serveQueue() {
  for (;;) {
    const started = Date.now();
    const next = queue.shift();
    if (next?.element.isConnected) {
      const { top, bottom } = next.element.getBoundingClientRect();
      if (!document.hidden && bottom > 0 && top < innerHeight) {
        await Promise.all([next.refresh(), sleep((1000 * PARALLEL) / PICTURES_A_SECOND)]);
      }
      setTimeout(() => queue.push(next), FRAME_MS - (Date.now() - started));
    } else if (!next) {
      await sleep(25);
    }
  }
}
for (let count = 0; count < PARALLEL; count++) serveQueue();

/** @param {Region} region @returns {Point[]} */
function outline(region) {
  if (typeof region[0] !== "number") return /** @type {Point[]} */ (region);
  const [left, top, right, bottom] = /** @type {number[]} */ (region);
  return [[left, top], [right, top], [right, bottom], [left, bottom]];
}

/** @param {Region | null} region @returns {region is Region} */
export const isPart = (region) => Boolean(region) && String(region) !== "0,0,1,1";

/** @param {Region} region @param {string} [className] */
export const shape = (region, className = "") =>
  svg("polygon", { class: className, points: outline(region).join(" ") });

/** For shapes in fractions of the picture. */
export const overlay = () => svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });

/**
 * A picture of any shape, whole, in the middle of a dark box. Its `shapes` lie exactly on it.
 * @param {Partial<HTMLImageElement>} [properties]
 */
export function framed(properties = {}) {
  const [image, shapes] = [el("img", properties), overlay()];
  const fitted = el("div", "fitted", image, shapes);
  const element = el("div", "picture", fitted);
  image.onload = () => element.style.setProperty("--shape", String(image.naturalWidth / image.naturalHeight));
  return { element, image, shapes };
}

/** @param {CameraState} camera */
function troubleOf(camera) {
  if (camera.status === "ok") return "";
  if (camera.status === "ended") return "This video has ended.";
  if (camera.in_browser && !camera.is_shared) return "No device is sharing its camera.";
  return camera.message ?? "Waiting for the first picture.";
}

export function livePicture() {
  const { element, image, shapes } = framed();
  const notice = element.appendChild(el("div", { className: "notice", hidden: true }));
  let [name, taken, confirmedAt] = ["", "", 0];

  async function refresh() {
    const camera = name;
    const edge = Math.round(element.clientWidth * Math.min(devicePixelRatio, 1.5));
    try {
      const response = await call(address("picture", { camera, after: taken, edge }), { signal: AbortSignal.timeout(15000) });
      const jpeg = await response.blob();
      if (camera !== name) return;
      confirmedAt = Date.now();
      if (response.status !== 200) return;
      const before = image.src;
      [image.src, taken] = [URL.createObjectURL(jpeg), response.headers.get("X-Taken") ?? ""];
      await image.decode().finally(() => URL.revokeObjectURL(before));
    } catch {
      // `show` says when the picture has grown old.
    }
  }

  /** @param {CameraState} camera */
  function show(camera) {
    if (camera.name !== name) {
      if (!name) queue.push({ element, refresh });
      [name, taken, confirmedAt] = [camera.name, "", Date.now()];
      image.removeAttribute("src");
      image.alt = `The picture of ${name}`;
    }
    const age = Date.now() - confirmedAt;
    const late = age > OLD_AFTER_MS ? `This picture is ${duration(age / 1000)} old.` : "";
    setText(notice, troubleOf(camera) || late);
    notice.hidden = !notice.textContent;
    image.classList.toggle("stale", !notice.hidden);
  }

  /** @param {CameraState} camera */
  const showRegions = (camera) => shapes.replaceChildren(...camera.rules
    .filter((rule) => isPart(rule.region) && !rule.resting)
    .map((rule) => shape(rule.region, rule.alert_id ? "alerting" : "")));
  return { element, shapes, show, showRegions };
}
