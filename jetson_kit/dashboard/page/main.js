// Reads the dashboard's state once a second, and hands it to the view that is open.
import { alertsView } from "./alerts.js";
import { address, attempt, call } from "./api.js";
import { askView } from "./ask.js";
import { boardView } from "./board.js";
import { cameraView } from "./camera.js";
import { cameraEditor } from "./camera_editor.js";
import { el, icon, setChildren, setPill, setText } from "./dom.js";
import { liveView } from "./live.js";
import { ruleEditor } from "./rule_editor.js";
import { rulesView } from "./rules.js";
import { searchView } from "./search.js";
import { teachView } from "./teach.js";
import { followWebcams } from "./webcam.js";
import { duration } from "./words.js";

const POLL_MS = 1000;
const OFFLINE_AFTER_MS = 4000;
const SECTIONS = /** @type {const} */ (["live", "alerts", "search", "ask", "rules", "board"]);

/** @type {Record<string, [section: string, build: (query: URLSearchParams, state: State) => View]>} */
const VIEWS = {
  live: ["live", liveView],
  camera: ["live", cameraView],
  alerts: ["alerts", alertsView],
  search: ["search", searchView],
  ask: ["ask", askView],
  rules: ["rules", rulesView],
  "edit-rule": ["rules", ruleEditor],
  "edit-camera": ["rules", cameraEditor],
  teach: ["rules", teachView],
  board: ["board", boardView],
};

const find = (/** @type {string} */ selector) =>
  /** @type {HTMLElement} */ (document.querySelector(selector));

/** @type {State | undefined} */
let state;
/** @type {View | undefined} */
let view;
let viewName = "";
let heardAt = Date.now();
let wake = () => {};

const openCount = el("span", { id: "open-alerts", className: "count", hidden: true });
const tabs = SECTIONS.map((name) =>
  el("a", { href: `#${name}` }, icon(name), name[0].toUpperCase() + name.slice(1), ...(name === "live" ? [openCount] : [])));

function openView() {
  if (!state) return;
  const [wanted, typed] = location.hash.slice(1).split("?");
  const [name, query] = [Object.hasOwn(VIEWS, wanted) ? wanted : "live", new URLSearchParams(typed)];
  if (name === viewName && view?.navigate) return view.navigate(query);
  const [section, build] = VIEWS[name];
  const isFirst = !view;
  view?.leave?.();
  [view, viewName] = [build(query, state), name];
  for (const tab of tabs) tab.ariaCurrent = tab.hash === `#${section}` ? "page" : null;
  find("main").replaceChildren(view.element);
  view.update(state);
  if (!isFirst) find("main").focus({ preventScroll: true });
  scrollTo(0, 0);
  showHealth();
}

function showHealth() {
  const silentMs = Date.now() - heardAt;
  const offline = silentMs > OFFLINE_AFTER_MS;
  document.body.classList.toggle("offline", offline);
  if (offline) {
    setPill(find("#health"), "No connection", "bad");
    const text = `No connection to the board for ${duration(silentMs / 1000)}. What you see is old.`;
    setChildren(find("#banners"), [el("p", "bad", text)]);
  } else if (state) {
    setPill(find("#health"), state.model.label, state.model.tone);
    // Live shows each fault in full.
    const grave = viewName === "live" ? [] : state.faults.filter((fault) => !fault.camera && fault.tone === "bad");
    setChildren(find("#banners"), grave.map((fault) => el("p", "bad", `${fault.title}. `, el("a", { href: "#live" }, "See why"))));
  }
}

async function readState() {
  /** @type {State} */
  const fresh = await (await call(address("state"), { signal: AbortSignal.timeout(2 * OFFLINE_AFTER_MS) })).json();
  [state, heardAt] = [fresh, Date.now()];
  followWebcams(fresh);
  const open = fresh.alerts.length;
  setText(openCount, String(open));
  openCount.hidden = !open;
  find("#sign-out").hidden = !fresh.can_sign_out;
  document.title = `${open ? `(${open}) ` : ""}${fresh.name} · jetson-cosmos`;
  return fresh;
}

async function poll() {
  for (;;) {
    const woken = new Promise((resolve) => (wake = () => resolve(null)));
    const fresh = await readState().catch(() => null);
    try {
      if (!view) openView();
      else if (fresh) view.update(fresh);
    } catch (error) {
      // A view that fails must not end the header's account of the board.
      reportError(error);
    }
    showHealth();
    setTimeout(wake, POLL_MS);
    await woken;
  }
}

/** @param {string} theme */
const useTheme = (theme) => (document.documentElement.dataset.theme = theme);
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const followSystem = () =>
  useTheme(localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light"));
prefersDark.addEventListener("change", followSystem);
followSystem();

find("nav").append(...tabs);
find("#theme").append(icon("theme"));
find("#theme").onclick = () =>
  localStorage.setItem("theme", useTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark"));
find("#sign-out").append(icon("leave"));
find("#sign-out").onclick = () => attempt(async () => {
  await call("logout", { method: "POST" });
  location.replace(location.pathname);
});

addEventListener("hashchange", () => {
  // Or a phone's Back would change the view behind a picture that stays open.
  document.querySelectorAll("dialog").forEach((each) => each.querySelector("form") || each.close());
  openView();
});
addEventListener("changed", () => wake());
document.addEventListener("visibilitychange", () => {
  showHealth();
  wake();
});
setInterval(showHealth, 500);
poll();
