// The form of one camera. A new address is tried before it is saved.
import { edit, get, messageOf, post, Refusal } from "./api.js";
import { button, el, heading, link, setText } from "./dom.js";
import { differences, field, showingProblems } from "./form.js";
import { framed } from "./picture.js";
import { regionEditor } from "./region.js";
import { addWebcam } from "./webcam.js";

const SUB_STREAM_PIXELS = 1280 * 720;
const SLOW_MS = 12000;
const LONGEST_TRY_MS = 150000;

/** @param {URLSearchParams} query @param {State} state @returns {View} */
export function cameraEditor(query, state) {
  const camera = state.settings.cameras.find((each) => each.name === query.get("name"));
  if (query.has("name") && !camera) {
    return { element: el("div", "stack", heading("There is no camera of this name", "#rules")), update() {} };
  }
  const name = el("input", { value: camera?.name ?? "", placeholder: "gate", maxLength: 100, autocomplete: "off" });
  const source = el("input", { value: camera?.address ?? "", autocomplete: "off", autocapitalize: "off", spellcheck: false, inputMode: "url" });
  const region = regionEditor(camera?.region ?? null);
  const read = () => ({ name: name.value.trim(), source: source.value.trim(), region: region.read() });
  const before = camera ? read() : {};
  const draft = () => ({ revision: camera?.revision, changes: differences(before, read()) });

  /** @type {{address: string, works: boolean} | null} */
  let tried = null;
  const isNewAddress = () => "source" in draft().changes;
  const outcome = () => (!isNewAddress() ? true : tried?.address === source.value ? tried.works : null);
  const [trial, problem] = [el("div", { className: "card trial", ariaLive: "polite" }), el("p", { className: "problem", role: "alert" })];
  const submit = (/** @type {() => Promise<unknown>} */ work) => showingProblems(element, problem, work).then(refresh);
  const finish = (/** @type {string} */ route, /** @type {object} */ body) => submit(() => edit(route, body).then(() => (location.hash = "#rules")));
  const say = (/** @type {string} */ text, className = "muted") => trial.replaceChildren(el("p", `empty ${className}`, text));
  const waiting = () => say("The camera's picture appears here when you try its address.");

  const tryAddress = () => submit(async () => {
    const address = source.value;
    say("Trying the address…");
    const slow = setTimeout(() => say("Still waiting. A camera with a smart codec sends a whole picture only once in a minute or two."), SLOW_MS);
    try {
      const { picture, size } = await post("try-camera", draft(), { signal: AbortSignal.timeout(LONGEST_TRY_MS) }).finally(() => clearTimeout(slow));
      trial.replaceChildren(framed({ src: picture, alt: "The picture from this address" }).element, el("p", "padded good", `It works: ${size.join("×")} pixels.`),
        el("p", "outage", size[0] * size[1] > SUB_STREAM_PIXELS ? "A stream this large takes more memory than the board's plan counts for a camera. Use the camera's sub-stream, 1280×720 or less, if it has one." : ""));
      tried = { address, works: true };
    } catch (error) {
      if (error instanceof Refusal && Object.keys(error.fields).length) {
        waiting();
        throw error;
      }
      say(messageOf(error), "problem");
      tried = { address, works: false };
    }
    trial.scrollIntoView({ block: "nearest" });
  });

  const [main, anyway] = [el("button", "primary"), button("Save it anyway", () => finish("camera", draft()))];
  const remove = button("Remove", () => finish("remove", { kind: "camera", revision: camera?.revision }), "quiet danger");
  const others = el("div", "row", button("Use this device's camera", () => addWebcam(state), "small"));
  [remove.hidden, others.hidden] = [!camera, Boolean(camera)];
  const hint = [
    camera?.has_login ? "The saved login is kept, and is sent to this address. To change it, write rtsp://user:password@host/path."
      : "Such as rtsp://user:password@host/path, an HTTP address, /dev/video0 or csi://0.",
    camera?.address.endsWith("***") ? "The part shown as *** is kept too." : "",
  ].join(" ");
  const form = el("form", { className: "card padded stack", noValidate: true },
    field("Camera name", name, { key: "name", hint: camera ? "Its rules and its history follow a new name." : "" }),
    field("Address", source, { key: "source", hint }), others, problem,
    el("div", "row", main, anyway, link("#rules", "Cancel"), el("span", "grow"), remove));
  form.onsubmit = (event) => {
    event.preventDefault();
    if (!outcome()) tryAddress();
    else if (Object.keys(draft().changes).length) finish("camera", draft());
    else location.hash = "#rules";
  };
  /** @type {HTMLElement} */
  const element = el("div", "stack", heading(camera ? "Edit the camera" : "Add a camera", "#rules"),
    el("div", "columns editor", form, el("div", "stack", trial, region.element)));

  function refresh() {
    const live = state.cameras.find((each) => each.name === camera?.name);
    setText(main, outcome() ? "Save" : outcome() === false ? "Try again" : "Try the address");
    anyway.hidden = outcome() !== false;
    [trial.hidden, region.element.hidden] = [!isNewAddress(), isNewAddress() || !live];
    if (live) region.show(live);
  }
  source.oninput = () => {
    tried = null;
    waiting();
    refresh();
  };
  waiting();
  get("devices").then(({ cameras }) => {
    for (const each of cameras) {
      others.prepend(button(`${each.name} (${each.source})`, () => {
        source.value = each.stable_source ?? each.source;
        name.value ||= each.kind;
        tryAddress();
      }, "small"));
    }
  }, () => {});

  return {
    element,
    update(fresh) {
      state = fresh;
      refresh();
    },
  };
}
