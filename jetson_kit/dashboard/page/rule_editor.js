// The form of one rule. Nothing is saved before Save, and then only the keys that were changed.
import { edit, get, post, reader } from "./api.js";
import { scoreChart } from "./chart.js";
import { button, chooser, el, heading, link, setText } from "./dom.js";
import { checkbox, differences, field, showingProblems } from "./form.js";
import { searchResults } from "./found.js";
import { journalCard } from "./journal.js";
import { midnight } from "./period.js";
import { regionEditor } from "./region.js";
import { hoursText } from "./rules.js";
import { count, facts, scoreText } from "./words.js";

const THRESHOLD_STEP = 0.05;

/** @param {string} question @param {State} state */
function nameFor(question, state) {
  const words = question.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
  const stem = words.filter((word) => !/^(is|are|there|an?|the|any|in|on|at|of)$/.test(word)).slice(0, 3).join("-").slice(0, 40) || "rule";
  let name = stem;
  for (let n = 2; state.settings.rules.some((rule) => rule.name === name); n++) name = `${stem}-${n}`;
  return name;
}

/** @param {URLSearchParams} query @param {State} state @returns {View} */
export function ruleEditor(query, state) {
  const rule = state.settings.rules.find((each) => each.name === query.get("name"));
  if (query.has("name") && !rule) {
    return { element: el("div", "stack", heading("There is no rule of this name", "#rules")), update() {} };
  }
  const isCaption = Boolean(rule?.prompt);
  const wanted = state.settings.cameras.find((each) => each.is_named && each.name === query.get("camera"));
  const cameras = cameraChoice(rule ? rule.cameras : wanted ? [wanted.name] : null, state);

  /** @type {string | undefined} The camera that the region was drawn on. */
  let drawnOn = rule?.region && rule.cameras?.length === 1 ? rule.cameras[0] : undefined;
  const preview = chooser(...state.cameras.map((each) => [each.name]));
  preview.value = cameras.read()?.[0] ?? preview.value;
  const region = regionEditor(rule?.region ?? null, () => {
    if (!region.read() || JSON.stringify(region.read()) === JSON.stringify(rule?.region)) return;
    drawnOn = preview.value;
    cameras.only(drawnOn);
    refresh();
  });

  const question = el("input", { value: rule?.alert ?? rule?.prompt ?? query.get("question") ?? "", placeholder: "Is there a person?", autocomplete: "off" });
  const name = el("input", { value: rule?.name ?? "", maxLength: 100, autocomplete: "off" });
  const when = chooser(["yes", "Yes"], ["no", "No"]);
  const priority = chooser(["normal", "Normal"], ["high", "High"], ["low", "Low"]);
  [when.value, priority.value] = [rule?.when ?? "yes", rule?.priority ?? "normal"];
  const hold = el("input", { value: rule?.for ? `${rule.for}s` : "", placeholder: "At once" });
  const cooldown = el("input", { value: `${rule?.cooldown ?? 10}s` });
  const hours = el("input", { value: hoursText(rule), placeholder: "Always" });
  const threshold = el("input", { value: String(rule?.threshold ?? 0.5), inputMode: "decimal", className: "grow" });
  const zoom = checkbox("Also look closely at small changes", { checked: rule?.zoom ?? false });
  const sameMeaning = checkbox(`It means the same as before, so keep its ${count(rule?.labels ?? 0, "label")}`);
  const typedThreshold = () => Number(threshold.value.replace(",", ".") || 0.5);
  const nudge = (/** @type {string} */ sign, /** @type {string} */ ariaLabel, /** @type {number} */ by) => Object.assign(button(sign, () => {
    // A learned threshold may lie beyond these ends, and must not move the wrong way.
    const now = typedThreshold() || 0;
    threshold.value = String(Math.min(Math.max(0.99, now), Math.max(Math.min(0.01, now || 1), Number((now + by).toFixed(4)))));
    refresh();
  }), { ariaLabel });

  /** A default is null, which leaves its key out of the file. @returns {Record<string, unknown>} */
  const read = () => ({
    name: name.value.trim() || rule?.name || nameFor(question.value, state),
    [isCaption ? "prompt" : "alert"]: question.value.trim(),
    cameras: cameras.read(),
    region: region.read(),
    when: when.value === "yes" ? null : when.value,
    threshold: typedThreshold() === 0.5 ? null : Number.isNaN(typedThreshold()) ? threshold.value : typedThreshold(),
    for: hold.value.trim() || null,
    cooldown: cooldown.value.trim() === "10s" ? null : cooldown.value.trim() || null,
    hours: hours.value.trim() || null,
    priority: priority.value === "normal" ? null : priority.value,
    zoom: zoom.input.checked || null,
  });
  const before = rule ? read() : {};
  const draft = () => ({ revision: rule?.revision, changes: differences(before, read()) });

  const [problem, hoursHint, regionNote] = [el("p", { className: "problem", role: "alert" }), new Text(), el("p", "muted")];
  const submit = (/** @type {() => Promise<unknown>} */ work) => showingProblems(element, problem, work);
  const finish = (/** @type {string} */ route, /** @type {object} */ body) => submit(() => edit(route, body).then(() => (location.hash = "#rules")));
  const forAlerts = (/** @type {HTMLElement} */ part) => Object.assign(part, { hidden: isCaption });

  const [results, journal] = [searchResults(), journalCard()];
  const [chart, scoreNow] = [scoreChart(), el("p", "muted figure")];
  const chartCard = el("div", "card padded stack tight", scoreNow, chart.element);
  /** @type {ScorePoint[]} */
  let points = [];
  const scores = reader(() => get("scores", { camera: preview.value }), (found) => (points = found[rule?.name ?? ""] ?? []));
  let wantsTrial = false;
  const trial = button("Try it on yesterday", () => submit(async () => {
    wantsTrial = true;
    refresh();
    if (state.settings.journal) results.show(await post("try-rule", { ...draft(), since: midnight(state.now, -1), until: state.now }), state);
    (state.settings.journal ? results.element : journal.element).scrollIntoView({ block: "nearest" });
  }));

  const remove = button("Delete", () => finish("remove", { kind: "rule", revision: rule?.revision }), "quiet danger");
  remove.hidden = !rule;
  const fields = el("div", "card padded stack",
    field(isCaption ? "Prompt" : "Yes-or-no question", question, { key: isCaption ? "prompt" : "alert", hint: rule?.clues.length ? `It also weighs these clues: ${rule.clues.map((clue) => clue.question).join(" ")} A new question drops them.` : "" }),
    sameMeaning.element,
    forAlerts(el("div", "row top-aligned", field("Alert on the answer", when, { key: "when" }), field("Once it has lasted", hold, { key: "for", hint: "Such as 3s or 2m" }))),
    field("Cameras", cameras.element, { key: "cameras" }),
    field("Hours", hours, { key: "hours", hint: hoursHint }),
    forAlerts(field("Threshold", threshold, { key: "threshold", hint: "The answer is yes from this score on.", beside: [nudge("−", "Lower", -THRESHOLD_STEP), nudge("+", "Higher", THRESHOLD_STEP)] })),
    field("Name", name, { key: "name", hint: rule ? "Its labels and its history follow a new name." : "" }),
    el("details", {}, el("summary", {}, "More"), el("div", "stack",
      el("div", "row top-aligned", field("Priority", priority, { key: "priority" }), forAlerts(field("Pause between alerts", cooldown, { key: "cooldown" }))),
      forAlerts(zoom.element))));
  const previewField = field("Picture of", preview);
  const pictures = el("div", "stack", previewField, region.element, regionNote, chartCard);
  const actions = el("div", "card padded stack tight pinned", problem,
    el("div", "row buttons", el("button", "primary", "Save"), forAlerts(trial), link("#rules", "Cancel")));
  /** @type {HTMLFormElement} */
  const element = el("form", { className: "stack", noValidate: true }, heading(rule ? "Edit the rule" : "New rule", "#rules", remove),
    el("div", "columns editor", fields, pictures), journal.element, results.element, actions);
  element.onsubmit = (event) => {
    event.preventDefault();
    if (Object.keys(draft().changes).length) finish("rule", { ...draft(), keep_labels: sameMeaning.input.checked });
    else location.hash = "#rules";
  };

  function refresh() {
    const chosen = cameras.read();
    // A region belongs to the view that it was drawn on.
    if (drawnOn && region.read() && state.cameras.length > 1 && String(chosen) !== drawnOn && cameras.canName(drawnOn)) {
      drawnOn = undefined;
      region.clear();
    }
    const covered = state.cameras.filter((each) => !chosen || chosen.includes(each.name));
    for (const option of preview.options) option.disabled = !covered.some((each) => each.name === option.value);
    const shown = covered.find((each) => each.name === preview.value) ?? covered[0];
    // Nothing above the picture comes or goes, since that would move it under the finger that draws.
    [pictures.hidden, previewField.hidden] = [!shown, state.cameras.length < 2];
    setText(regionNote, state.cameras.length < 2 ? ""
      : !region.read() ? (covered.length > 1 && cameras.canName(shown?.name ?? "") ? `Drawing a region limits the rule to ${shown?.name}.` : "")
      : covered.length > 1 ? `The same region counts on all ${covered.length} of the rule's cameras.`
      : `This region is for ${shown?.name}. Choosing other cameras removes it.`);
    name.placeholder = rule?.name ?? nameFor(question.value, state);
    hoursHint.data = `Such as Mon-Fri 18:00-08:00, Sat-Sun. On the board it is ${state.clock}.`;
    sameMeaning.element.hidden = !rule?.labels || (question.value.trim() === rule.alert && when.value === rule.when);
    journal.element.hidden = !wantsTrial || Boolean(state.settings.journal);
    if (!shown) return;
    preview.value = shown.name;
    region.show(shown, state.settings.cameras.find((each) => each.name === shown.name)?.region);
    const now = shown.rules.find((each) => each.rule === rule?.name);
    chartCard.hidden = !now || isCaption || now.resting;
    if (chartCard.hidden) return;
    setText(scoreNow, facts(`The saved rule on ${shown.name}`, typeof now?.score === "number" ? `Score ${scoreText(now.score)}` : "No score"));
    scores.every(500);
    chart.draw(points, typedThreshold() || 0, state.now);
  }
  element.oninput = element.onchange = refresh;

  return {
    element,
    update(fresh) {
      state = fresh;
      refresh();
      journal.update(state);
      results.update(state);
    },
  };
}

/** Every camera, or some. @param {string[] | null} first @param {State} state */
function cameraChoice(first, state) {
  const every = checkbox("Every camera", { checked: !first });
  const boxes = state.settings.cameras.map(({ name, is_named }) => checkbox(name,
    { value: name, checked: Boolean(first?.includes(name)), disabled: !is_named, title: is_named ? "" : "Give this camera a name first." }));
  const ticked = () => boxes.filter(({ input }) => input.checked).map(({ input }) => input.value);
  every.input.oninput = () => {
    every.input.checked = true;
    boxes.forEach(({ input }) => (input.checked = false));
  };
  for (const { input } of boxes) input.oninput = () => (every.input.checked = !ticked().length);
  const canName = (/** @type {string} */ name) => boxes.some(({ input }) => input.value === name && !input.disabled);
  return {
    element: el("div", "row chips", every.element, ...boxes.map((box) => box.element)),
    read: () => (every.input.checked ? null : ticked()),
    canName,
    /** @param {string} name */
    only(name) {
      if (!canName(name)) return;
      every.input.checked = false;
      boxes.forEach(({ input }) => (input.checked = input.value === name));
    },
  };
}
