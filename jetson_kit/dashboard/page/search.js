// Search: a new question about the pictures that the journal has kept.
import { get, post } from "./api.js";
import { chooser, el, heading, link, setChoices, to } from "./dom.js";
import { field, showingProblems } from "./form.js";
import { searchResults } from "./found.js";
import { journalCard } from "./journal.js";
import { periodOf, periodPicker } from "./period.js";

/** @param {URLSearchParams} query @param {State} state @returns {View} */
export function searchView(query, state) {
  const remember = (/** @type {Record<string, string | null>} */ changes) =>
    (location.hash = to("search", { ...Object.fromEntries(query), question: question.value.trim(), camera: camera.value, ...changes }));
  const question = el("input", { type: "search", placeholder: "Is there a red car?", maxLength: 4000, autocomplete: "off" });
  const [picker, camera, journal] = [periodPicker(remember), chooser(), journalCard()];
  const asRule = link("", "Make it a rule", "button small");
  const [results, problem] = [searchResults(asRule), el("p", { className: "problem", role: "alert" })];
  const period = () => periodOf(query, state.now, state.now - (state.settings.journal?.keep_s ?? 0));
  const form = el("form", { className: "card padded stack", noValidate: true },
    field("Yes-or-no question", question, { key: "alert", beside: [el("button", "primary", "Search")], hint: "The model is asked this about each kept picture. Live alerts go first." }),
    el("div", "filters", ...picker.fields, field("Camera", camera)), problem);

  /** @param {SearchJob | null} job */
  function show(job) {
    results.show(job, state);
    asRule.href = to("edit-rule", { question: job?.about.question, camera: job?.about.camera });
  }
  form.onsubmit = (event) => {
    event.preventDefault();
    remember({});
    showingProblems(form, problem, async () => show(await post("search", { question: question.value, camera: camera.value || null, ...period() })));
  };

  /** @param {URLSearchParams} fresh */
  function navigate(fresh) {
    query = fresh;
    setChoices(camera, [["", "Every camera"], ...state.cameras.map((each) => [each.name])]);
    [question.value, camera.value] = [query.get("question") ?? "", query.get("camera") ?? ""];
    picker.show(query, period());
  }
  navigate(query);
  get("search").then((/** @type {{job: SearchJob | null}} */ { job }) => job?.about.is_rule || !results.element.hidden || show(job), () => {});

  return {
    element: el("div", "stack", heading("Search the past", null), journal.element, form, results.element),
    navigate,
    update(fresh) {
      state = fresh;
      form.hidden = !(journal.element.hidden = Boolean(state.settings.journal));
      journal.update(state);
      results.update(state);
    },
  };
}
