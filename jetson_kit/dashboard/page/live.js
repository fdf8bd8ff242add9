// Live: what is wrong now, above a compact grid of the cameras.
import { alertCard } from "./alert_card.js";
import { button, el, icon, keyed, link, setChildren, setPill, setText, to } from "./dom.js";
import { livePicture } from "./picture.js";
import { cameraStatus, ruleStatus } from "./status.js";
import { addWebcam, sharingButton } from "./webcam.js";
import { count, duration, timeBeside } from "./words.js";

const RULES_ON_A_TILE = 3;

/** @param {URLSearchParams} _ @param {State} first @returns {View} */
export function liveView(_, first) {
  let latest = first;
  const [faults, alerts, grid] = [el("div", "attention"), el("div", "attention"), el("div", "tiles")];
  const summary = el("h1", { ariaLive: "polite" });
  const showFaults = keyed(faults, (/** @type {Fault} */ each) => each.key, faultCard);
  const showAlerts = keyed(alerts, (/** @type {Alert} */ each) => each.id, (each) => alertCard(each, "wide"));
  const showTiles = keyed(grid, (/** @type {CameraState} */ each) => each.name, tile);
  const welcome = el("section", "card stack empty",
    el("h1", {}, "Start with a camera"),
    el("p", "muted", "Then ask about what it sees, or write a rule that raises an alert."),
    el("div", "row",
      button("Use this device's camera", () => addWebcam(latest), "primary"),
      link(to("edit-camera"), "Add a camera by its address")));
  return {
    element: el("div", "stack", summary, faults, alerts, welcome, grid),
    update(state) {
      latest = state;
      const cameras = state.cameras.length;
      [welcome.hidden, summary.hidden] = [cameras > 0, !cameras];
      const [tone, ...words] = summarize(state);
      summary.className = `summary ${tone}`;
      setChildren(summary, [icon(tone === "good" ? "check" : "warning"), el("span", {}, ...words)]);
      grid.dataset.size = cameras === 1 ? "one" : cameras <= 4 ? "few" : cameras <= 9 ? "some" : "many";
      showFaults(state.faults, state);
      showAlerts(state.alerts, state);
      showTiles(state.cameras, state);
    },
  };
}

/** "All quiet" is said only when every rule that is on has a current answer. @param {State} state @returns {[Tone, ...(string | Node)[]]} */
function summarize({ alerts, faults, cameras, settings }) {
  const working = (/** @type {CameraState} */ camera) => camera.rules.filter((rule) => !rule.resting && rule.threshold !== null);
  const watched = cameras.filter((camera) => working(camera).length);
  const waiting = watched.filter((camera) => working(camera).some((rule) => rule.answer === "unknown"));
  const aside = (/** @type {(string | Node)[]} */ ...words) => el("span", "aside", ...words);
  if (alerts.length || faults.length) {
    const parts = [alerts.length && count(alerts.length, "open alert"), faults.length && count(faults.length, "fault")];
    return [alerts.length ? "bad" : "warn", parts.filter(Boolean).join(" and ")];
  }
  if (!settings.rules.some((rule) => rule.alert)) return ["", "No rule can raise an alert yet ", aside(link(to("edit-rule"), "Write a rule", ""))];
  if (!watched.length) return ["", "Every rule is off, or outside its hours"];
  if (waiting.length) return ["warn", `Waiting for answers about ${count(waiting.length, "camera")}`];
  const some = watched.length < cameras.length ? `${watched.length} of ${cameras.length} cameras` : count(cameras.length, "camera");
  return ["good", "All quiet ", aside(`Watching ${some}`)];
}

/** @returns {Part<Fault>} */
function faultCard() {
  const element = el("article");
  return {
    element,
    update(fault, { now }) {
      element.className = `card fault ${fault.tone}`;
      if (!element.firstChild) element.append(icon("warning"), el("div", "stack tight grow", el("div", "stack tight"), el("p", "muted figure")));
      const [words, since] = /** @type {HTMLElement[]} */ ([...element.children[1].children]);
      const title = fault.camera ? link(to("camera", { name: fault.camera }), fault.title, "plain") : fault.title;
      setChildren(words, [
        el("h2", {}, title),
        ...fault.lines.map((line) => el("p", "words", line)),
        ...(fault.next ? [el("p", {}, "Next: ", el("code", {}, fault.next))] : []),
      ]);
      setText(since, fault.since ? `Since ${timeBeside(fault.since, now)}, for ${duration(now - fault.since)}` : "");
    },
  };
}

/** @param {CameraState} first @returns {Part<CameraState>} */
function tile({ name }) {
  const [picture, status, answers] = [livePicture(), el("span"), el("ul", "answers")];
  const sharing = sharingButton(name);
  const element = el("section", "card tile",
    el("a", { href: to("camera", { name }), className: "plain" },
      picture.element, el("div", "row unbroken name", el("h2", "grow clipped", name), status), answers),
    sharing.element);
  return {
    element,
    update(camera) {
      const [text, tone] = cameraStatus(camera);
      setPill(status, text, tone);
      element.classList.toggle("alerting", tone === "bad");
      picture.show(camera);
      picture.showRegions(camera);
      sharing.show(camera, { onlyIfUsable: true });
      const urgent = camera.rules.toSorted((a, b) => Number(!a.alert_id) - Number(!b.alert_id));
      const rest = urgent.length - RULES_ON_A_TILE;
      setChildren(answers, [
        ...urgent.slice(0, RULES_ON_A_TILE).map(answerLine),
        ...(rest > 0 ? [el("li", "muted", `and ${rest} more`)] : []),
      ]);
    },
  };
}

/** @param {RuleState} rule */
function answerLine(rule) {
  const [text, tone] = ruleStatus(rule);
  if (text === "Caption") return el("li", {}, el("span", "grow clipped", rule.answer));
  return el("li", {}, el("span", "grow clipped", rule.question), el("b", tone, text));
}
