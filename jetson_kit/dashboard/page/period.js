// Choosing a period. It lives in the address, as `last` or as `since` and `until`.
import { chooser, el } from "./dom.js";
import { field } from "./form.js";

const DAY_S = 86400;
const DATES = "dates";
/** @type {Record<string, number>} */
const LENGTHS_S = { "1h": 3600, "24h": DAY_S, "7d": 7 * DAY_S, "30d": 30 * DAY_S };

/** The start of a day in the browser's time zone. @param {number} time @param {number} [daysLater] */
export function midnight(time, daysLater = 0) {
  const date = new Date(1000 * time);
  return new Date(date.getFullYear(), date.getMonth(), date.getDate() + daysLater).getTime() / 1000;
}

/** For an address. @param {Period} period */
export const periodQuery = ({ since, until }) =>
  ({ last: null, since: new Date(1000 * since).toISOString(), until: new Date(1000 * until).toISOString() });

/** @param {URLSearchParams} query */
function datesOf(query) {
  const [since, until] = ["since", "until"].map((key) => Date.parse(query.get(key) ?? "") / 1000);
  return since >= 0 && since < until ? { since, until } : null;
}

/** @param {URLSearchParams} query @param {number} now @param {number | null} first The oldest time there is. @returns {Period} */
export function periodOf(query, now, first) {
  const last = query.get("last") ?? "";
  if (last === "yesterday") return { since: midnight(now, -1), until: midnight(now) };
  if (last === "all") return { since: Math.min(first ?? now, now - 3600), until: now };
  return datesOf(query) ?? { since: now - (Object.hasOwn(LENGTHS_S, last) ? LENGTHS_S[last] : DAY_S), until: now };
}

/** @param {(choice: Record<string, string | null>) => void} choose Gets the keys for the address. */
export function periodPicker(choose) {
  const preset = chooser(["1h", "Last hour"], ["24h", "Last 24 hours"], ["yesterday", "Yesterday"], ["7d", "Last 7 days"],
    ["30d", "Last 30 days"], ["all", "All that is kept"], [DATES, "Choose dates"]);
  const [from, until] = [el("input", { type: "date", min: "1970-01-02" }), el("input", { type: "date", min: "1970-01-02" })];
  const dates = [field("From", from), field("To", until)];
  const dateText = (/** @type {number} */ time) => new Date(1000 * time).toLocaleDateString("sv");
  const startOf = (/** @type {HTMLInputElement} */ input) => Date.parse(`${input.value}T00:00`) / 1000;

  /** @param {HTMLInputElement} moved @param {HTMLInputElement} other */
  function chooseDates(moved, other) {
    if (![from, until].every((each) => each.value && each.validity.valid)) return;
    if (from.value > until.value) other.value = moved.value;
    choose(periodQuery({ since: startOf(from), until: midnight(startOf(until), 1) }));
  }
  from.onchange = () => chooseDates(from, until);
  until.onchange = () => chooseDates(until, from);
  preset.onchange = () => (preset.value === DATES ? chooseDates(from, until) : choose({ last: preset.value, since: null, until: null }));

  /** @param {URLSearchParams} query @param {Period} period */
  function show(query, period) {
    preset.value = query.get("last") ?? (datesOf(query) ? DATES : "");
    preset.value ||= "24h";
    for (const each of dates) each.hidden = preset.value !== DATES;
    // Setting a date that is being typed would restart its digits.
    if (document.activeElement !== from) from.value = dateText(period.since);
    if (document.activeElement !== until) until.value = dateText(period.until - 1);
  }
  return { fields: [field("Time", preset), ...dates], show };
}
