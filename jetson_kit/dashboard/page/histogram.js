// Alerts and unwatched time over a whole period. Each bar leads to its own part of it.
import { arrowKeys, el, keyed, setChildren } from "./dom.js";
import { midnight } from "./period.js";
import { count, duration, facts, minute, periodText, shortDay } from "./words.js";

const STEPS_MINUTES = [1, 2, 5, 15, 30, 60, 120, 180, 360, 720];
const DAY_MINUTES = 1440;
const NARROWEST_BAR_PX = 22;

/** Where the bars begin and end: on round local times, also when the clocks change. @param {Period} period @param {number} width */
export function barEdges({ since, until }, width) {
  const minutes = (until - since) / 60 / Math.min(60, Math.max(15, width / NARROWEST_BAR_PX));
  const step = STEPS_MINUTES.find((each) => each >= minutes) ?? DAY_MINUTES * Math.ceil(minutes / DAY_MINUTES);
  const start = new Date(1000 * midnight(since));
  const edges = [since];
  for (let passed = step; ; passed += step) {
    const edge = new Date(start.getFullYear(), start.getMonth(), start.getDate(), 0, passed).getTime() / 1000;
    if (edge >= until) return [...edges, until];
    if (edge > edges[edges.length - 1]) edges.push(edge);
  }
}

/** @param {(period: Period) => string} addressOf */
export function histogram(addressOf) {
  const [row, axis, scale] = [el("div", { className: "bars", role: "group", ariaLabel: "Alerts over time" }), el("div", "axis"), el("span", "grow")];
  const markStop = arrowKeys(row);
  let most = 1;
  // By their place, so that the focus stays in the chart when a bar has been followed.
  const showBars = keyed(row, (/** @type {Bar & {index: number}} */ each) => String(each.index), () => {
    const [gap, column] = [el("i", "unwatched"), el("i", "alerts")];
    const element = el("a", {}, gap, column);
    return {
      element,
      update(bar) {
        const unwatched = bar.unwatched > 0 && `${duration(Math.max(1, bar.unwatched * (bar.until - bar.since)))} not watched`;
        element.href = addressOf(bar);
        element.title = element.ariaLabel = facts(periodText(bar), count(bar.alerts, "alert"), unwatched);
        column.style.height = bar.alerts ? `max(3px, ${(100 * bar.alerts) / most}%)` : "0";
        gap.style.height = bar.unwatched ? `max(4px, ${100 * bar.unwatched}%)` : "0";
      },
    };
  });
  const key = (/** @type {string} */ kind, /** @type {string} */ text) => el("span", "key", el("i", kind), text);

  /** @param {Bar[]} bars @param {State} state */
  function show(bars, state) {
    most = Math.max(1, ...bars.map((bar) => bar.alerts));
    showBars(bars.map((bar, index) => ({ ...bar, index })), state);
    markStop();
    const { until } = bars[bars.length - 1];
    const write = until - bars[0].since > 2 * 86400 ? shortDay : minute;
    const parts = bars.length >= 8 ? 4 : 1;
    setChildren(axis, Array.from({ length: parts + 1 }, (_, part) => {
      const index = Math.round((part * bars.length) / parts);
      const label = el("span", {}, write(bars[index]?.since ?? until));
      label.style.left = `${(100 * index) / bars.length}%`;
      return label;
    }));
    scale.textContent = bars.some((bar) => bar.alerts) ? `Tallest bar: ${most.toLocaleString()}` : "";
  }
  return { element: el("div", "histogram", row, axis, el("div", "row muted", key("alerts", "Alerts"), key("unwatched", "Not watched"), scale)), show };
}
