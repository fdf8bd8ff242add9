// Alerts: an account of any period, with its alerts and the times that were not watched.
import { alertCard } from "./alert_card.js";
import { get, post, reader } from "./api.js";
import { chooser, el, heading, icon, keyed, link, setChildren, setChoices, setText, to } from "./dom.js";
import { field } from "./form.js";
import { barEdges, histogram } from "./histogram.js";
import { midnight, periodOf, periodPicker, periodQuery } from "./period.js";
import { clock, count, day, duration, periodText, timeBeside } from "./words.js";

const REFRESH_MS = 3000;

/** @typedef {{key: string, at: number, day?: string, alert?: Alert, outage?: Outage}} Entry */

/** @param {URLSearchParams} query @param {State} state @returns {View} */
export function alertsView(query, state) {
  /** A change of the filters starts again at the newest alert. @param {Record<string, string | null>} changes */
  const addressWith = (changes) => to("alerts", { ...Object.fromEntries(query), before: null, ...changes });
  const go = (/** @type {Record<string, string | null>} */ changes) => (location.hash = addressWith(changes));

  const [picker, camera, rule] = [periodPicker(go), chooser(), chooser()];
  camera.onchange = () => go({ camera: camera.value });
  rule.onchange = () => go({ rule: rule.value });
  const chart = histogram((bar) => addressWith(periodQuery(bar)));
  const [total, when, watched] = [el("h2", { ariaLive: "polite" }), el("p", "muted"), el("summary")];
  const [coverage, list, problem] = [el("dl"), el("div", "gallery"), el("p", { className: "problem", role: "alert" })];
  const step = (/** @type {"left" | "right"} */ side, /** @type {string} */ ariaLabel) => el("a", { className: "button", ariaLabel, title: ariaLabel }, icon(side));
  const [earlier, later] = [step("left", "The period before"), step("right", "The period after")];
  const [newest, older] = [link("", "Back to the newest"), link("", "Older")];
  newest.hidden = older.hidden = true;
  const showEntries = keyed(list, (/** @type {Entry} */ each) => each.key, entryPart);
  const overview = el("section", { className: "card padded stack", hidden: true },
    el("div", "row unbroken", el("div", "grow", total, when), earlier, later), chart.element, el("details", "coverage", watched, coverage));
  const unlisted = el("p", "outage");
  const account = el("div", "stack", overview, list, unlisted, el("div", "row", newest, el("span", "grow"), older));
  const element = el("div", "stack", heading("Alerts", null),
    el("div", "filters three", ...picker.fields, field("Camera", camera), field("Rule", rule)), problem, account);

  const readings = reader(async () => {
    /** @type {Known} */
    const known = await get("known");
    const period = periodOf(query, state.now, known.first);
    const filters = Object.fromEntries(["camera", "rule", "before"].map((key) => [key, query.get(key)]));
    /** @type {Account} */
    const found = await post("alerts", { ...filters, edges: barEdges(period, element.clientWidth) });
    return { known, period, found };
  }, show, (text) => {
    setText(problem, text);
    account.classList.toggle("stale", Boolean(text));
  });

  /** @param {{known: Known, period: Period, found: Account}} reading */
  function show({ known, period, found }) {
    picker.show(query, period);
    showFilter(camera, "All", known.cameras, state.cameras, query.get("camera"));
    showFilter(rule, "All", known.rules, state.settings.rules, query.get("rule"));
    const alerts = found.bars.reduce((sum, bar) => sum + bar.alerts, 0);
    setText(total, alerts ? count(alerts, "alert") : "No alerts");
    setText(when, periodText(period));
    earlier.href = addressWith(periodQuery(moved(period, -1)));
    later.href = addressWith(periodQuery(moved(period, 1)));
    later.hidden = period.until >= state.now - 60;
    chart.show(found.bars, state);
    showCoverage(watched, coverage, found.coverage);
    showEntries(inDays(found), state);
    setText(unlisted, found.unlisted_outages ? `${count(found.unlisted_outages, "earlier outage")} not listed. Choose a bar of the chart to see them.` : "");
    [overview.hidden, newest.hidden, older.hidden] = [false, !query.has("before"), !found.more];
    newest.href = addressWith({});
    older.href = addressWith({ before: found.alerts.at(-1)?.id ?? null });
  }

  return {
    element,
    update(fresh) {
      state = fresh;
      if (!document.hidden) readings.every(REFRESH_MS);
    },
    async navigate(fresh) {
      const isTurned = fresh.get("before") !== query.get("before");
      query = fresh;
      await readings.now();
      if (isTurned) (query.has("before") ? list : element).scrollIntoView();
    },
  };
}

/** Whole days stay whole days when the clocks change. @param {Period} period @param {number} direction @returns {Period} */
function moved({ since, until }, direction) {
  const isDays = since === midnight(since) && until === midnight(until);
  const move = (/** @type {number} */ time) =>
    isDays ? midnight(time, direction * Math.round((until - since) / 86400)) : time + direction * (until - since);
  return { since: move(since), until: move(until) };
}

/** @param {HTMLSelectElement} select @param {string} every @param {string[]} known @param {{name: string}[]} present @param {string | null} chosen */
function showFilter(select, every, known, present, chosen) {
  const names = present.map((each) => each.name);
  const removed = [...new Set([...known, chosen ?? ""])].filter((name) => name && !names.includes(name));
  setChoices(select, [["", every], ...names.map((name) => [name]), ...removed.map((name) => [name, `${name} (removed)`])]);
  select.value = chosen ?? "";
}

/** @param {HTMLElement} summary @param {HTMLElement} list @param {Account["coverage"]} cameras */
function showCoverage(summary, list, cameras) {
  const sum = (/** @type {"watched_s" | "period_s"} */ key) => cameras.reduce((total, each) => total + each[key], 0);
  // Rounded down, so that 100% means all of it.
  const share = (/** @type {number} */ part, /** @type {number} */ whole) => `${whole - part < 1 ? 100 : Math.floor((1000 * part) / whole) / 10}%`;
  const isWhole = cameras.length > 0 && sum("period_s") - sum("watched_s") < 1;
  summary.className = isWhole ? "" : "warn";
  setText(summary, !sum("watched_s") ? "Nothing was watched in this time."
    : isWhole ? "All of this time was watched." : `${share(sum("watched_s"), sum("period_s"))} of this time was watched. Alerts may be missing from the rest.`);
  setChildren(list, cameras.flatMap(({ camera, watched_s, period_s }) => [
    el("dt", {}, camera),
    el("dd", {}, share(watched_s, period_s) + (period_s - watched_s < 1 ? "" : `, ${duration(period_s - watched_s)} not watched`)),
  ]));
}

/** @param {Account} found @returns {Entry[]} The newest first. */
function inDays({ alerts, outages }) {
  const entries = [
    ...alerts.map((alert) => ({ key: alert.id, at: alert.time, alert })),
    ...outages.map((outage) => ({ key: `${outage.began} ${outage.camera} ${outage.message}`, at: outage.began, outage })),
  ].sort((a, b) => b.at - a.at);
  return [...new Map(entries.map((entry) => [entry.key, entry])).values()].flatMap((entry, index, all) => {
    const date = day(entry.at);
    return index && day(all[index - 1].at) === date ? [entry] : [{ key: date, at: entry.at, day: date }, entry];
  });
}

/** @param {Entry} first @returns {Part<Entry>} */
function entryPart(first) {
  if (first.alert) {
    const card = alertCard(first.alert, "upright");
    return { element: card.element, update: ({ alert }, state) => alert && card.update(alert, state) };
  }
  if (first.day) return { element: el("h2", "across", first.day), update() {} };
  const [times, why] = [el("b", "figure"), el("span")];
  return {
    element: el("p", "across outage", times, " ", why),
    update({ outage }, { now }) {
      if (!outage) return;
      const { began, ended, camera, message } = outage;
      setText(times, `${clock(began)} ${ended ? `to ${timeBeside(ended, began)}` : "until now"} (${duration((ended ?? now) - began)})`);
      setText(why, camera && !message.includes(camera) ? `${camera}: ${message}` : message);
    },
  };
}
