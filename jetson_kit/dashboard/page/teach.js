// Teaching a rule: sort pictures, see what the model can learn from them, and say yes or no to it.
import { address, attempt, edit, get, post, reader } from "./api.js";
import { arrowKeys, button, el, heading, keyed, openDialog, setChildren, setText } from "./dom.js";
import { showingProblems } from "./form.js";
import { jobProgress } from "./job.js";
import { journalCard } from "./journal.js";
import { framed, isPart, shape } from "./picture.js";
import { count, facts, minute, shortDay } from "./words.js";

const ENOUGH = 40;
const MOST_SKIPPED = 400;

/** @param {URLSearchParams} query @param {State} state @returns {View} */
export function teachView(query, state) {
  const rule = query.get("rule") ?? "";
  const table = () => state.settings.rules.find((each) => each.name === rule);
  if (!table()?.alert) return { element: el("div", "stack", heading("There is no alert rule of this name", "#rules")), update() {} };
  if (table()?.window) {
    const why = el("p", "card empty", el("span", {}, "This rule asks about motion, which a picture does not show. Teach it on clips, with ", el("code", {}, "jetson-cosmos eval --improve"), "."));
    return { element: el("div", "stack", heading("Teach the rule", "#rules"), why), update() {} };
  }

  const [question, task, tally] = [el("h2", "question"), el("p", "muted"), el("p", { className: "figure", ariaLive: "polite" })];
  const [meter, problem] = [el("progress", { max: ENOUGH, value: 0, ariaLabel: "Pictures sorted" }), el("p", { className: "problem", role: "alert" })];
  const [grid, none, journal] = [el("div", "gallery sorting"), el("p", { className: "card empty muted", hidden: true }), journalCard()];
  const [earlierText, adopt] = [el("p", "grow wide"), button("They fit, so use them", () => attempt(() => post("adopt", { rule }).then(pictures.now)), "small")];
  const earlier = el("div", { className: "row outage", hidden: true }, earlierText, adopt);
  const markStop = arrowKeys(grid);
  let isReviewing = false;
  /** @type {string[]} The pictures that have been shown. */
  let skip = [];

  /** @param {Sorting["labelled"]} labelled */
  function showTally({ alert, quiet }) {
    meter.value = alert + quiet;
    setText(tally, `${alert} should alert, ${quiet} should not. ${alert + quiet < ENOUGH ? `Aim for ${ENOUGH} in all.` : ""}`);
  }
  // One after the other, so that a quick change of mind is the one that stays.
  let saving = Promise.resolve();
  /** @type {(picture: Candidate, should_alert: boolean | null) => Promise<void>} */
  const label = ({ id, camera, time }, should_alert) => (saving = saving.catch(() => {}).then(async () => {
    showTally(await post("label", { rule, id, camera, time, should_alert }));
    lesson.read();
  }));
  const showGrid = keyed(grid, (/** @type {Candidate} */ each) => each.id, (each) => sortingCard(each, label));
  const pictures = reader(() => post("sorting", { rule, labelled: isReviewing, skip }), (/** @type {Sorting} */ found) => {
    showTally(found.labelled);
    showGrid(found.pictures, state);
    markStop();
    if (!isReviewing) skip = found.pictures.length ? [...skip, ...found.pictures.map((each) => each.id)].slice(-MOST_SKIPPED) : [];
    [none.hidden, earlier.hidden, more.hidden] = [found.pictures.length > 0, !found.earlier, isReviewing];
    setText(none, isReviewing ? "You have sorted no picture yet." : "There are no new pictures to sort. They come from this rule's alerts, and from the journal.");
    setText(review, isReviewing ? "Sort new pictures" : "See what you sorted");
    if (found.earlier) setText(earlierText, `Labels that ${found.earlier.why} are not used. You have ${found.earlier.count}.`);
    adopt.hidden = !found.earlier?.may_fit;
  }, (text) => setText(problem, text));
  const turn = async (/** @type {boolean} */ reviewing) => {
    isReviewing = reviewing;
    await saving.catch(() => {});
    await pictures.now();
    /** @type {HTMLElement | null} */ (grid.firstElementChild)?.focus();
  };
  const [more, review] = [button("Show other pictures", () => turn(false)), button("See what you sorted", () => turn(!isReviewing), "quiet")];

  const lesson = lessonCard(rule);
  const learn = button("Learn from these", () => showingProblems(bar, problem, () => saving.catch(() => {}).then(lesson.start)), "primary");
  const bar = el("div", "card padded stack tight pinned", el("div", "row unbroken", el("div", "grow", meter, tally), learn), problem);
  pictures.now();
  lesson.read();

  return {
    element: el("div", "stack", heading("Teach the rule", "#rules"), el("div", {}, question, task), lesson.element, earlier, none, grid,
      el("div", "row", more, review), journal.element, bar),
    update(fresh) {
      state = fresh;
      setText(question, table()?.alert ?? "");
      const keys = matchMedia("(pointer: fine)").matches ? " The keys Y and N sort a picture, and the arrows move on." : "";
      setText(task, `It alerts when the answer is ${table()?.when}. Say for each picture whether it should alert, and skip those that you can't tell.${keys}`);
      journal.element.hidden = Boolean(state.settings.journal);
      journal.update(state);
      learn.disabled = lesson.follow();
    },
  };
}

/** @param {Candidate} picture @param {(picture: Candidate, shouldAlert: boolean | null) => Promise<void>} save @returns {Part<Candidate>} */
function sortingCard(picture, save) {
  /** @param {number} [edge] */
  function drawn(edge) {
    const { element, shapes } = framed({ loading: "lazy", src: address("kept", { id: picture.id, edge }), alt: `The picture of ${picture.camera}` });
    if (isPart(picture.region)) shapes.append(shape(picture.region));
    return element;
  }
  /** @param {boolean | null} shouldAlert */
  function mark(shouldAlert) {
    picture.should_alert = shouldAlert;
    element.dataset.label = String(shouldAlert);
    [yes.ariaPressed, no.ariaPressed] = [String(shouldAlert === true), String(shouldAlert === false)];
  }
  /** @param {boolean | null} shouldAlert */
  function choose(shouldAlert) {
    const before = picture.should_alert;
    mark(shouldAlert);
    attempt(() => save(picture, shouldAlert).catch((error) => {
      mark(before);
      throw error;
    }));
  }
  const about = facts(picture.camera, `${shortDay(picture.time)}, ${minute(picture.time)}`);
  const enlarge = () => openDialog(about, drawn());
  // Pressing one again takes the label back.
  const [yes, no] = [true, false].map((value) =>
    button(value ? "Alert" : "No alert", () => choose(picture.should_alert === value ? null : value), value ? "yes" : "no"));
  const thumbnail = button("", enlarge, "thumbnail");
  thumbnail.append(drawn(640));
  for (const each of [yes, no, thumbnail]) each.tabIndex = -1;
  const element = el("article", { className: "card", ariaLabel: about }, thumbnail,
    el("p", "muted clipped", facts(picture.why, about)), el("div", "row unbroken", yes, no));
  element.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Enter" && event.target === element) {
      event.preventDefault();
      enlarge();
    }
    const choice = { y: true, n: false, backspace: null, delete: null }[event.key.toLowerCase()];
    if (choice === undefined) return;
    choose(choice);
    if (choice !== null) /** @type {HTMLElement | null} */ (element.nextElementSibling)?.focus();
  };
  return { element, update: (fresh) => mark(fresh.should_alert) };
}

/** @param {string} rule */
function lessonCard(rule) {
  /** @type {LessonJob | null} */
  let job = null;
  const [title, body, progress] = [el("h2", { ariaLive: "polite" }), el("div", "stack"), jobProgress()];
  const apply = button("Use the new rule", () => attempt(() => edit("accept", { id: job?.id }).then(() => (location.hash = "#rules"))), "primary");
  const choice = el("div", "row", apply, button("Keep the rule as it is", () => (location.hash = "#rules")));
  const element = el("section", { className: "card padded stack lesson", hidden: true, tabIndex: -1 }, title, progress.element, body, choice);

  /** @param {LessonJob | null} fresh */
  function show(fresh) {
    job = fresh;
    element.hidden = !job || job.state === "stopped";
    if (!job) return;
    const { result } = job;
    progress.show(job);
    setText(title, job.state === "running" ? "Trying other questions on your pictures"
      : !result ? "Nothing was learned" : result.offer ? "A better rule was found" : "No better rule was found");
    const outdated = result && !job.is_current ? ["The labels have changed since this was learned. Learn again to use them all."] : [];
    setChildren(body, result ? [...lessonParts(result), ...outdated.map((note) => el("p", "outage", note))] : []);
    choice.hidden = !result?.offer;
  }
  const readings = reader(() => get("lesson", { rule }), (/** @type {{job: LessonJob | null}} */ found) => show(found.job));
  return {
    element,
    read: readings.now,
    async start() {
      show(await post("learn", { rule }));
      element.focus();
    },
    /** True while it is learning. */
    follow() {
      if (job?.state === "running") readings.every(500);
      return job?.state === "running";
    },
  };
}

/** @param {Lesson} lesson */
function lessonParts({ summary, samples, before, labels_needed: needed, offer }) {
  const sides = offer ? [before, offer.after] : [before];
  const row = (/** @type {string} */ name, /** @type {keyof Mistakes} */ key) =>
    el("tr", {}, el("th", { scope: "row" }, name), ...sides.map((side) => el("td", {}, String(side[key]))));
  const top = [`Of ${count(samples, "picture")}`, "Now", ...(offer ? ["New rule"] : [])];
  const notes = [
    offer && (offer.held_out ? "The new rule's errors are counted on pictures that it did not learn from." : "These are too few pictures to test the new rule on ones that it did not learn from."),
    offer?.cost,
    needed.should_alert + needed.should_not > 0 && `To be surer of these figures, sort ${needed.should_alert} more that should alert and ${needed.should_not} that should not.`,
  ];
  return [
    el("p", {}, summary),
    el("table", {}, el("tr", {}, ...top.map((text) => el("th", { scope: "col" }, text))), row("Missed", "misses"), row("False alerts", "false_alerts")),
    ...(offer ? [el("h3", {}, "What it learned"), el("ul", {}, ...offer.learned.map((line) => el("li", {}, line)))] : []),
    ...(offer?.kind === "questions" ? [el("p", {}, "Read it before you say yes: a question can fit these pictures for the wrong reason.")] : []),
    el("p", "muted", notes.filter(Boolean).join(" ")),
  ];
}
