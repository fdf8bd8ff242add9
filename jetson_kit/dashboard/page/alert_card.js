// One alert: its card, the user's review of it, and the viewer of its picture and clip.
import { address, attempt, call, messageOf, post } from "./api.js";
import { button, el, link, openDialog, setPill, setText, to, toast } from "./dom.js";
import { framed } from "./picture.js";
import { clock, duration, facts, moment, scoreText, timeBeside } from "./words.js";

/** @type {(alert: Alert, kind: string, edge?: number) => string} */
const fileOf = (alert, kind, edge) => address("file", { id: alert.id, kind, edge });

/** @param {Alert} alert */
const answerOf = (alert) => facts(`Answer: ${alert.when}`, alert.score !== null && `score ${scoreText(alert.score)}`, alert.late && "found late");

/** @param {Alert} first @param {"wide" | "upright"} layout @returns {Part<Alert>} */
export function alertCard(first, layout) {
  let alert = first;
  const thumbnail = button("", () => view(alert), "thumbnail");
  const [question, where, answer] = [el("h3"), el("p", "figure"), el("p", "muted figure")];
  const [status, reason] = [el("span"), el("p", "reason")];
  /** @type {["right" | "wrong", HTMLButtonElement][]} */
  const reviews = [["right", button("Right", () => review("right"), "small")], ["wrong", button("Wrong", () => review("wrong"), "small")]];
  const showReview = () => reviews.forEach(([label, each]) => (each.ariaPressed = String(alert.label === label)));
  /** @type {boolean | undefined} */
  let hadPicture;

  /** Pressing it again takes the label back. @param {"right" | "wrong"} pressed */
  const review = (pressed) => attempt(async () => {
    const label = alert.label === pressed ? null : pressed;
    const { note } = await post("review", { id: alert.id, label });
    alert.label = label;
    showReview();
    if (note) toast(note);
  });

  const element = el("article", `card alert ${layout}`, thumbnail,
    el("div", "stack tight about", question, where, answer, reason),
    el("div", "row actions", status, el("span", "grow"), ...reviews.map(([, each]) => each)));
  return {
    element,
    update(fresh, { now }) {
      alert = fresh;
      if (alert.picture !== hadPicture) {
        hadPicture = alert.picture;
        thumbnail.replaceChildren(alert.picture
          ? framed({ loading: "lazy", src: fileOf(alert, "picture", 640), alt: "Show the picture and the clip" }).element
          : "No picture is kept");
      }
      element.classList.toggle("alerting", alert.open);
      setText(question, alert.question);
      setText(where, facts(alert.camera, layout === "wide" ? timeBeside(alert.time, now) : clock(alert.time)));
      setText(answer, answerOf(alert));
      setText(reason, alert.reason);
      if (alert.open) setPill(status, `Open for ${duration(now - alert.time)}`, "bad");
      else setPill(status, alert.cleared ? `Lasted ${duration(alert.cleared - alert.time)}` : "End not seen");
      showReview();
    },
  };
}

/** @param {Alert} alert */
function view(alert) {
  const picture = alert.picture ? fileOf(alert, "picture") : "";
  const video = el("video", { poster: picture, controls: true, muted: true, playsInline: true });
  const media = alert.clip ? [el("div", "picture", video)] : picture ? [framed({ src: picture, alt: alert.question }).element] : [];
  const note = el("p", "muted", alert.clip ? "" : (alert.no_clip ?? ""));
  // The dashboard names each file by its camera, rule and time.
  const save = (/** @type {string} */ kind) => el("a", { href: fileOf(alert, kind), download: "", className: "button" }, `Save the ${kind}`);
  const camera = link(to("camera", { name: alert.camera }), "See it live");
  const dialog = openDialog(alert.question, ...media,
    el("p", "figure", facts(alert.camera, moment(alert.time), answerOf(alert), `threshold ${scoreText(alert.threshold)}`)),
    el("p", "words", alert.reason), note,
    el("div", "row", ...(picture ? [save("picture")] : []), ...(alert.clip ? [save("clip")] : []), ...(alert.open ? [camera] : [])));
  camera.onclick = () => dialog.close();
  if (!alert.clip) return;
  // From a blob, since iOS is reported to play no video under a self-signed certificate.
  call(fileOf(alert, "clip")).then((response) => response.blob()).then((clip) => {
    if (dialog.open) video.src = URL.createObjectURL(clip);
  }, (error) => setText(note, messageOf(error)));
  dialog.addEventListener("close", () => URL.revokeObjectURL(video.src));
}
