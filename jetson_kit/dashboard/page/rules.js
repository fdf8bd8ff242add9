// Rules and cameras at a glance. Nothing here changes by a scroll or a slip of the finger.
import { attempt, changed, post, undo } from "./api.js";
import { button, el, heading, keyed, link, setChildren, setPill, setText, to } from "./dom.js";
import { journalCard } from "./journal.js";
import { cameraStatus, ruleStatus } from "./status.js";
import { count, duration, facts, scoreText } from "./words.js";

const CAMERAS_ON_A_CARD = 6;

/** @param {URLSearchParams} _ @param {State} state @returns {View} */
export function rulesView(_, state) {
  const [rules, cameras, journal] = [el("div", "stack"), el("div", "card list"), journalCard()];
  const showRules = keyed(rules, (/** @type {RuleTable} */ each) => each.name, ruleCard);
  const showCameras = keyed(cameras, (/** @type {CameraTable} */ each) => each.name, cameraRow);
  const none = el("p", "card empty muted", "A rule is a yes-or-no question, such as “Is there a person?”");
  const [file, last] = [el("p", "muted"), el("span", "grow")];
  const lastChange = el("div", "row muted", last, button("Undo", () => state.settings.undo && undo(state.settings.undo), "small"));
  return {
    element: el("div", "columns",
      el("section", "stack", heading("Rules", null, link(to("edit-rule"), "New rule", "button primary")), lastChange, none, rules, file),
      el("section", "stack", heading("Cameras", null, link(to("edit-camera"), "Add a camera")), cameras, journal.element)),
    update(fresh) {
      const { settings } = (state = fresh);
      [none.hidden, cameras.hidden, lastChange.hidden] = [settings.rules.length > 0, !settings.cameras.length, !settings.undo];
      setText(last, `Last change: ${settings.undo?.summary}`);
      setText(file, `Changes apply at once, and are saved in ${settings.file}.`);
      showRules(settings.rules, state);
      showCameras(settings.cameras, state);
      journal.update(state);
    },
  };
}

/** As the rule's form takes it. @param {RuleTable | undefined} rule */
export const hoursText = (rule) => rule?.hours?.join("; ") ?? "";

/** @param {RuleTable} rule */
const summary = (rule) => facts(
  rule.name,
  rule.alert ? `Alerts on ${rule.when}` : "Writes captions",
  rule.alert && `Threshold ${scoreText(rule.threshold)}`,
  rule.for && `After ${duration(rule.for)}`,
  rule.region && "In a region",
  rule.zoom && "Looks closely",
  rule.clues.length && count(rule.clues.length, "clue"),
  hoursText(rule),
  rule.priority !== "normal" && `Priority ${rule.priority}`);

/** @param {RuleTable} rule @returns {Part<RuleTable>} */
function ruleCard(rule) {
  const [title, about, answers, labels] = [el("h2", "grow"), el("p", "muted"), el("div", "row"), el("span", "muted grow")];
  const toggle = button("", () => attempt(() => post("switch", { rule: rule.name, on: !rule.enabled }).then(changed)), "small");
  const teach = link(to("teach", { rule: rule.name }), "Teach", "button small");
  const element = el("article", "card padded stack tight rule", title, about, answers,
    el("div", "row actions", labels, toggle, teach, link(to("edit-rule", { name: rule.name }), "Edit", "button small")));
  return {
    element,
    update(fresh, state) {
      rule = fresh;
      setText(title, rule.alert ?? rule.prompt ?? "");
      setText(about, summary(rule));
      setText(toggle, rule.enabled ? "Switch off" : "Switch on");
      setText(labels, rule.labels ? count(rule.labels, "label") : "");
      teach.hidden = !rule.alert;
      element.classList.toggle("off", !rule.enabled);
      setChildren(answers, rule.enabled ? answerPills(rule, state) : [el("span", "pill", "Switched off")]);
    },
  };
}

/** With many cameras, those that are not quiet come first. @param {RuleTable} rule @param {State} state */
function answerPills(rule, state) {
  const order = ["bad", "warn", "good", ""];
  const pills = state.cameras
    .flatMap(({ name, rules }) => rules.filter((each) => each.rule === rule.name).map((each) => ({ name, status: ruleStatus(each) })))
    .sort((a, b) => (state.cameras.length > CAMERAS_ON_A_CARD ? order.indexOf(a.status[1]) - order.indexOf(b.status[1]) : 0))
    .map(({ name, status: [text, tone] }) => link(to("camera", { name }), `${name} · ${text}`, `pill clipped ${tone}`));
  const rest = pills.length - CAMERAS_ON_A_CARD;
  return [...pills.slice(0, CAMERAS_ON_A_CARD), ...(rest > 0 ? [el("span", "muted", `and ${rest} more`)] : [])];
}

/** @param {CameraTable} first @returns {Part<CameraTable>} */
function cameraRow({ name }) {
  const [where, status] = [el("p", "muted clipped"), el("span")];
  const change = el("a", { href: to("edit-camera", { name }), className: "button small", ariaLabel: `Edit ${name}` }, "Edit");
  return {
    element: el("div", "row unbroken", el("div", "grow", el("h3", "clipped", name), where), status, change),
    update(table, state) {
      const camera = state.cameras.find((each) => each.name === name);
      setText(where, facts(camera?.size?.join("×"), table.address));
      if (camera) setPill(status, ...cameraStatus({ ...camera, rules: camera.status === "ok" ? camera.rules : [] }));
    },
  };
}
