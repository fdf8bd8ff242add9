// What a search finds, as it arrives. The search runs on the board, and goes on without the page.
import { address, get, reader } from "./api.js";
import { button, el, keyed, openDialog, setChildren, setText } from "./dom.js";
import { jobProgress } from "./job.js";
import { framed } from "./picture.js";
import { clock, count, duration, facts, moment, periodText, scoreText, shortDay } from "./words.js";

/** @param {...HTMLElement} actions */
export function searchResults(...actions) {
  /** @type {SearchJob | null} */
  let job = null;
  /** @type {State} */
  let latest;
  const [title, about, notes, progress] = [el("h2", { ariaLive: "polite" }), el("p", "muted"), el("div", "stack tight"), jobProgress()];
  const [events, misses, missesTitle] = [el("div", "gallery"), el("div", "gallery"), el("h2", {}, "The nearest misses")];
  const keyOf = (/** @type {Found} */ each) => `${job?.id} ${each.camera} ${each.began}`;
  const [showEvents, showMisses] = [keyed(events, keyOf, foundCard), keyed(misses, keyOf, foundCard)];
  const element = el("section", { className: "stack found", hidden: true },
    el("div", "card padded stack", el("div", "row", el("div", "grow wide", title, about), ...actions), progress.element, notes), events, missesTitle, misses);

  /** @param {SearchJob | null} fresh @param {State} state */
  function show(fresh, state) {
    [job, latest, element.hidden] = [fresh, state, !fresh];
    if (!job) return;
    const found = job.result ?? { events: [], count: 0, unanswered: 0, near_misses: [], unsearched: [] };
    setText(title, outcome(job, found.count));
    setText(about, facts(job.about.question, job.about.camera, periodText(job.about)));
    progress.show(job);
    const unshown = found.count > found.events.length ? [`Only the first ${found.events.length} are shown. Choose a shorter time to see the rest.`] : [];
    const unsearched = found.unsearched.map(({ cameras, seconds, why }) => `${duration(seconds)} of ${cameras.join(", ")} could not be searched. ${why}`);
    const unanswered = found.unanswered ? [`The model gave no usable answer about ${count(found.unanswered, "picture")}.`] : [];
    setChildren(notes, [...unsearched, ...unanswered, ...unshown].map((note) => el("p", "outage", note)));
    missesTitle.hidden = !found.near_misses.length;
    showEvents(found.events, state);
    showMisses(found.near_misses, state);
  }
  const readings = reader(() => get("search", { id: job?.id }), (/** @type {{job: SearchJob | null}} */ found) => show(found.job, latest),
    (problem) => problem && job && progress.show({ ...job, state: "failed", failure: { error: problem } }));

  /** @param {State} state */
  function update(state) {
    latest = state;
    if (job?.state === "running") readings.every(500);
  }
  return { element, show, update };
}

/** @param {SearchJob} job @param {number} found */
function outcome({ state, about }, found) {
  const some = count(found, "event");
  if (state === "running") return `Searching: ${some} so far`;
  if (state !== "done") return `The search did not finish: ${some} until then`;
  if (about.is_rule) return `This rule would have caught ${found ? some : "nothing"}`;
  return found ? `Found ${some}` : "Found nothing";
}

/** @param {Found} found @returns {Part<Found>} */
function foundCard(found) {
  const source = (edge = 0) => address("found", { id: found.picture, edge: edge || null });
  const [picture, about] = [framed({ loading: "lazy", alt: "Show the picture" }), el("p", "muted figure")];
  const thumbnail = button("", () => openDialog(facts(found.camera, moment(found.began)),
    framed({ src: source(), alt: "The picture that was found" }).element,
    el("div", "row", el("a", { href: source(), download: "", className: "button" }, "Save the picture"))), "thumbnail");
  thumbnail.append(found.picture ? picture.element : "No picture is kept");
  thumbnail.disabled = !found.picture;
  return {
    element: el("article", "card alert upright", thumbnail, el("div", "stack tight about", el("h3", "figure", `${shortDay(found.began)}, ${clock(found.began)}`), about)),
    update(fresh) {
      found = fresh;
      if (found.picture && picture.image.getAttribute("src") !== source(640)) picture.image.src = source(640);
      setText(about, facts(found.camera, found.ended - found.began >= 0.5 && duration(found.ended - found.began), found.score !== null && `score ${scoreText(found.score)}`));
    },
  };
}
