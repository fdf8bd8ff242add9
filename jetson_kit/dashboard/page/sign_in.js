// A restarted dashboard wants its password again. It is asked for in place, so an open form stays.
import { el, openDialog, setText } from "./dom.js";

/** @type {HTMLDialogElement | undefined} */
let dialog;
let signedInAt = -Infinity;

/** Another tab may have signed in. */
export const noteSignedIn = () => dialog?.close();

/** A call that was sent before the password can be refused after it. @param {number} sentAt */
export function askForPassword(sentAt) {
  if (dialog?.open || sentAt <= signedInAt) return;
  const password = el("input", { type: "password", autocomplete: "current-password", required: true, autofocus: true });
  const problem = el("p", { className: "problem", role: "alert" });
  const form = el("form", "stack", el("label", "field", el("span", {}, "Password"), password), problem,
    el("button", "primary", "Sign in"));
  form.onsubmit = async (event) => {
    event.preventDefault();
    const body = new URLSearchParams({ password: password.value });
    const reply = await fetch("login", { method: "POST", body }).catch(() => null);
    if (reply?.ok) {
      signedInAt = performance.now();
      return dialog?.close();
    }
    const wait = reply?.headers.get("Retry-After");
    setText(problem, !reply ? "The dashboard does not answer."
      : wait ? `Too many wrong passwords. Try again in ${wait} seconds.` : "That password is wrong.");
  };
  dialog = openDialog("Sign in again", form);
  dialog.classList.add("narrow");
}
