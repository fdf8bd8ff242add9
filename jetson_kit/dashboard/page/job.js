// The progress of work that the board does in the background, with its Stop button.
import { attempt, failureText, post } from "./api.js";
import { button, el, setText } from "./dom.js";
import { duration, facts } from "./words.js";

export function jobProgress() {
  let id = "";
  const [bar, text, problem] = [el("progress", { ariaLabel: "Progress" }), el("p", "muted figure"), el("p", { className: "problem", role: "alert" })];
  const running = el("div", "row unbroken", el("div", "grow", bar, text), button("Stop", () => attempt(() => post("stop", { id }))));
  const element = el("div", { hidden: true }, running, problem);

  /** @param {Job<unknown, unknown>} job */
  function show({ id: newest, state, progress, failure }) {
    id = newest;
    running.hidden = state !== "running";
    element.hidden = running.hidden && !failure;
    setText(problem, failure ? failureText(failure) : "");
    if (typeof progress?.share === "number") bar.value = progress.share;
    else bar.removeAttribute("value");
    setText(text, progress
      ? facts(progress.text, progress.left_s && `About ${duration(progress.left_s < 90 ? progress.left_s : 60 * Math.round(progress.left_s / 60))} left`)
      : "Starting…");
  }
  return { element, show };
}
