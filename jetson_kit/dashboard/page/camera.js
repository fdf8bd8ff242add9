// One camera: its picture, each rule's answer with its chart, and labels for what it shows now.
import { alertCard } from "./alert_card.js";
import { attempt, get, post, reader } from "./api.js";
import { scoreChart } from "./chart.js";
import { button, el, heading, keyed, link, setPill, setText, to, toast } from "./dom.js";
import { livePicture } from "./picture.js";
import { cameraStatus, ruleStatus } from "./status.js";
import { sharingButton } from "./webcam.js";
import { duration, facts, scoreText } from "./words.js";

/** @param {URLSearchParams} query @returns {View} */
export function cameraView(query) {
  const name = query.get("name") ?? "";
  const [picture, status, sharing] = [livePicture(), el("span"), sharingButton(name)];
  const [alerts, answers] = [el("div", "stack"), el("div", "stack")];
  /** @type {Record<string, ScorePoint[]>} */
  let scores = {};
  const charts = reader(() => get("scores", { camera: name }), (found) => (scores = found));
  const showAlerts = keyed(alerts, (/** @type {Alert} */ each) => each.id, (each) => alertCard(each, "wide"));
  const showAnswers = keyed(answers, (/** @type {RuleState} */ each) => each.rule,
    ({ rule }) => answerCard(name, rule, () => scores[rule] ?? []));
  const gone = el("p", "card empty muted", "There is no camera of this name.");
  const body = el("div", "columns",
    el("div", "stack", el("div", "card large", picture.element, sharing.element),
      el("div", "row", link(to("ask", { camera: name }), "Ask"), link(to("alerts", { camera: name }), "Alerts"),
        link(to("search", { camera: name }), "Search"), link(to("edit-camera", { name }), "Edit"))),
    el("div", "stack", alerts, answers, link(to("edit-rule", { camera: name }), "Write a rule for this camera")));
  return {
    element: el("div", "stack", heading(name, "#live", status), gone, body),
    update(state) {
      const camera = state.cameras.find((each) => each.name === name);
      gone.hidden = !(body.hidden = status.hidden = !camera);
      if (!camera) return;
      setPill(status, ...cameraStatus(camera));
      picture.show(camera);
      picture.showRegions(camera);
      sharing.show(camera);
      charts.every(500);
      showAlerts(state.alerts.filter((each) => each.camera === name), state);
      showAnswers(camera.rules, state);
    },
  };
}

/** @param {string} camera @param {string} name @param {() => ScorePoint[]} points @returns {Part<RuleState>} */
function answerCard(camera, name, points) {
  const [question, verdict, words, figures] = [link(to("edit-rule", { name }), "", "plain"), el("span"), el("p", "words"), el("p", "muted figure")];
  const chart = scoreChart();
  const label = (/** @type {string} */ text, /** @type {boolean} */ should_alert) => button(text, () => attempt(async () => {
    await post("label-live", { camera, rule: name, should_alert });
    toast("The picture is saved as a label.", link(to("teach", { rule: name }), "Teach the rule", "button small"));
  }), "small");
  const labels = el("div", "row", el("span", "muted grow", "This picture"), label("Should alert", true), label("Should not", false));
  return {
    element: el("article", "card padded stack answer", el("div", "row unbroken", el("h2", "grow", question), verdict), words, figures, chart.element, labels),
    update(rule, { now }) {
      const [isAlert, isKnown] = [rule.threshold !== null, rule.answer !== "unknown"];
      setText(question, rule.question);
      setPill(verdict, ...ruleStatus(rule));
      setText(words, isKnown && !isAlert ? rule.answer : "");
      setText(figures, isKnown ? describe(rule) : rule.reason);
      chart.element.hidden = labels.hidden = !isAlert || rule.resting;
      chart.element.classList.toggle("stale", !isKnown);
      chart.draw(points(), rule.threshold ?? 0, now);
    },
  };
}

/** @param {RuleState} rule */
const describe = (rule) => facts(
  rule.score !== null && `Score ${scoreText(rule.score)} · Threshold ${scoreText(rule.threshold ?? 0)}`,
  rule.when === "no" && "Alerts on no",
  `Checked ${duration(rule.age_s ?? 0)} ago`);
