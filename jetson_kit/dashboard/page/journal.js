// Turning the journal on and off, with what it keeps said first.
import { edit } from "./api.js";
import { button, chooser, el, setText } from "./dom.js";
import { field, showingProblems } from "./form.js";
import { duration, size } from "./words.js";

/** @returns {View} */
export function journalCard() {
  const keep = chooser(["1d", "1 day"], ["3d", "3 days"], ["7d", "7 days"], ["30d", "30 days"]);
  const most = chooser(["500M", "500 MiB"], ["2G", "2 GiB"], ["10G", "10 GiB"], ["50G", "50 GiB"]);
  [keep.value, most.value] = ["7d", "2G"];
  const [title, kept, problem] = [el("h2"), el("p", "grow"), el("p", { className: "problem", role: "alert" })];
  const save = (/** @type {object} */ changes) => showingProblems(element, problem, () => edit("journal", { changes }));
  const offer = el("div", "stack",
    el("p", {}, "With the journal you can search the past, try a rule on yesterday, and teach a rule what it missed."),
    el("p", "muted", "It keeps a picture whenever something changes on any camera, people included, also outside a rule's hours. The pictures stay on the board's disk, and the oldest are deleted first. It starts now, and holds nothing from before."),
    el("div", "row", field("Keep pictures for", keep), field("Use at most", most)),
    el("div", "row", button("Turn on the journal", () => save({ keep: keep.value, max_size: most.value }), "primary")));
  const running = el("div", "row", kept,
    button("Turn off", () => confirm("Turn the journal off? The pictures in it are deleted.") && save({ keep: null }), "small"));
  /** @type {HTMLElement} */
  const element = el("section", "card padded stack", title, offer, running, problem);
  return {
    element,
    update({ settings: { journal } }) {
      running.hidden = !(offer.hidden = Boolean(journal));
      setText(title, journal ? "The journal is on" : "The journal is off");
      if (journal) setText(kept, `It keeps pictures for ${duration(journal.keep_s)}, within ${size(journal.max_bytes / 2 ** 20)}.`);
    },
  };
}
