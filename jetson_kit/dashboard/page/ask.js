// Ask: a question about a camera or a file, and continuous captions.
import { address, answerLines, call, messageOf } from "./api.js";
import { button, chooser, el, heading, setChoices, setText, sleep } from "./dom.js";
import { field } from "./form.js";
import { framed, livePicture, shape } from "./picture.js";
import { sampledClip, scaledJpeg } from "./scaling.js";
import { duration } from "./words.js";

const CAPTION = "Describe what you see in one sentence.";
const UPLOAD = "";
const LONGEST_EDGE = 1024;
// A caption is old when the next has taken this many times as long as it did itself.
const CAPTION_PATIENCE = 2;
const SHORTEST_PATIENCE_MS = 4000;

/** @param {URLSearchParams} query @returns {View} */
export function askView(query) {
  /** @type {AbortController | null} */
  let asking = null;
  let [upload, answeredAt, staleAt, working, isFirst] = ["", 0, Infinity, "", true];

  const live = livePicture();
  const still = el("div");
  const source = chooser();
  const file = el("input", { type: "file", accept: "image/*,video/*", onchange: () => run(send) });
  const prompt = el("textarea", { rows: 2, maxLength: 4000, placeholder: "What is happening here?" });
  const mode = chooser(["answer", "Answer"], ["think", "Think first, then answer"], ["locate", "Draw boxes around what I name"]);
  const [reply, thoughts, age, problem] = [el("p", "words reply"), el("p", "words muted"), el("p", "muted"), el("p", "problem")];
  const reasoning = el("details", { hidden: true, open: true }, el("summary", {}, "Reasoning"), thoughts);
  const captions = button("Live captions", () => (isCaptioning() ? halt() : run(caption)));
  const stop = button("Stop", () => halt());
  const isCaptioning = () => captions.ariaPressed === "true";
  const fileField = field("Picture or video", file);
  const form = el("form", "card padded stack",
    el("div", "row", field("About", source), field("How", mode)), fileField, field("Question", prompt),
    el("div", "row", el("button", "primary", "Ask"), captions, stop));
  const result = el("div", { className: "card padded stack", ariaLive: "polite" }, reasoning, reply, problem);

  function halt() {
    asking?.abort();
    asking = null;
    captions.ariaPressed = "false";
    showControls();
  }

  function clear() {
    for (const part of [reply, thoughts, problem]) setText(part, "");
    [reasoning.hidden, answeredAt, staleAt, working] = [true, 0, Infinity, "Working on it…"];
    if (source.value !== UPLOAD) still.replaceChildren();
    still.querySelectorAll("polygon, .tag").forEach((each) => each.remove());
  }

  /** @param {(control: AbortController) => Promise<void>} work */
  async function run(work) {
    halt();
    clear();
    const control = (asking = new AbortController());
    showControls();
    try {
      await work(control);
    } catch (error) {
      if (!control.signal.aborted) setText(problem, messageOf(error));
    }
    if (asking === control) halt();
  }

  /** @param {AbortController} control */
  async function send({ signal }) {
    const [chosen] = file.files ?? [];
    upload = "";
    still.replaceChildren();
    if (!chosen) return;
    const bitmap = await createImageBitmap(chosen).catch(() => null);
    const src = URL.createObjectURL(chosen);
    const { body, fps } = bitmap
      ? { body: await scaledJpeg(bitmap, bitmap.width, bitmap.height, LONGEST_EDGE), fps: null }
      : await sampledClip(src, signal, (share) => (working = `Reading the video: ${Math.round(100 * share)}%`));
    working = "Working on it…";
    ({ upload } = await (await call(address("upload", { fps }), { method: "POST", body, signal })).json());
    still.append(bitmap ? framed({ src, alt: "Your picture" }).element : el("div", "picture", el("video", { src, controls: true, muted: true, playsInline: true })));
  }

  /** @param {AbortController} control */
  async function ask(control) {
    // Asking ends an upload that is under way.
    if (source.value === UPLOAD && !upload) await send(control);
    if (source.value === UPLOAD && !upload) throw new Error("Choose a picture or a video first.");
    const about = source.value === UPLOAD ? { upload } : { camera: source.value };
    const question = { prompt: prompt.value.trim() || prompt.placeholder, mode: mode.value, ...about };
    const askedAt = Date.now();
    for await (const line of answerLines(question, control)) {
      if (line.kind === "picture") still.replaceChildren(framed({ src: line.url, alt: "The picture that was asked about" }).element);
      else if (line.kind === "reasoning") thoughts.append(line.text);
      else if (line.kind === "window") working = `Looking at ${line.text}`;
      else if (line.kind === "answer") reply.append(line.text);
      else finish(line, question.mode);
      reasoning.hidden = !thoughts.textContent;
      answeredAt = askedAt;
      showControls();
    }
  }

  /** @param {{cut_off: boolean, boxes: {label: string, region: number[]}[]}} ending @param {string} how */
  function finish({ cut_off, boxes }, how) {
    if (cut_off) setText(problem, "The answer was cut off, because the model's context is full.");
    if (how !== "locate") return;
    setText(reply, boxes.length ? `Found ${boxes.length}.` : "The model found none.");
    for (const { label, region } of boxes) {
      const tag = el("span", "tag", label);
      still.querySelector("svg")?.append(shape(region));
      still.querySelector(".fitted")?.append(tag);
      Object.assign(tag.style, { left: `${100 * region[0]}%`, top: `${100 * region[1]}%` });
    }
  }

  /** @param {AbortController} control */
  async function caption(control) {
    captions.ariaPressed = "true";
    while (!control.signal.aborted) {
      const [pause, askedAt] = [sleep(1000), Date.now()];
      const question = { prompt: prompt.value.trim() || CAPTION, mode: "caption", camera: source.value };
      let [text, trouble] = ["", ""];
      try {
        // Nobody reads the captions of a hidden page.
        for await (const line of document.hidden ? [] : answerLines(question, control)) {
          if (line.kind === "answer") text += line.text;
        }
      } catch (error) {
        [text, trouble] = ["", messageOf(error)];
      }
      if (control.signal.aborted) return;
      setText(reply, text.trim());
      setText(problem, trouble);
      answeredAt = text ? askedAt : 0;
      staleAt = Date.now() + Math.max(SHORTEST_PATIENCE_MS, CAPTION_PATIENCE * (Date.now() - askedAt));
      await pause;
    }
  }

  function showControls() {
    const isFile = source.value === UPLOAD;
    const seconds = (Date.now() - answeredAt) / 1000;
    fileField.hidden = !isFile;
    captions.hidden = isFile;
    stop.hidden = !asking || isCaptioning();
    live.element.hidden = isFile || still.childElementCount > 0;
    pictures.hidden = isFile && !still.childElementCount;
    back.hidden = isFile || !live.element.hidden;
    result.hidden = !result.textContent?.replace("Reasoning", "");
    const old = answeredAt && !isFile ? `About the picture of ${duration(seconds)} ago.` : "";
    const isStale = Boolean(answeredAt) && Date.now() > staleAt;
    reply.classList.toggle("stale", isStale);
    setText(age, asking && !reply.textContent && !problem.textContent ? working
      : `${old}${isStale && isCaptioning() ? " The model has given no newer caption." : ""}`);
  }

  const reset = () => {
    halt();
    still.replaceChildren();
    clear();
    showControls();
  };
  const back = button("Back to the live picture", reset, "small");
  source.onchange = reset;
  form.onsubmit = (event) => {
    event.preventDefault();
    run(ask);
  };
  prompt.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    run(isCaptioning() ? caption : ask);
  };

  const pictures = el("div", "card large", live.element, still);
  return {
    element: el("div", "stack", heading("Ask", null), el("div", "columns", el("div", "stack", pictures, result, el("div", "row", age, back)), form)),
    update(state) {
      const names = state.cameras.map((camera) => [camera.name]);
      setChoices(source, [...names, [UPLOAD, "A picture or video of mine"]]);
      if (isFirst) source.value = (state.cameras.find((each) => each.name === query.get("camera")) ?? state.cameras[0])?.name ?? UPLOAD;
      isFirst = false;
      const camera = state.cameras.find((each) => each.name === source.value);
      if (camera) live.show(camera);
      showControls();
    },
    leave: halt,
  };
}
