// A rule's score over the last five minutes, against its threshold.
import { el, svg } from "./dom.js";

const SPAN_S = 300;

export function scoreChart() {
  const area = svg("path", { class: "area" });
  const line = svg("path", { class: "line" });
  const limit = svg("path", { class: "threshold" });
  const box = { viewBox: `0 -6 ${SPAN_S} 112`, preserveAspectRatio: "none" };
  const label = "The score over the last five minutes. The dashed line is the threshold.";
  const chart = svg("svg", { class: "chart", role: "img", ...box }, svg("title", {}, new Text(label)), area, limit, line);
  const element = el("div", {}, chart, el("div", "axis", el("span", {}, "5 min ago"), el("span", {}, "Now")));
  const y = (/** @type {number} */ score) => 100 - 100 * score;

  /** @param {ScorePoint[]} points @param {number} threshold @param {number} now */
  function draw(points, threshold, now) {
    const x = (/** @type {number} */ time) => Math.max(0, SPAN_S - (now - time)).toFixed(1);
    let [steps, fill] = ["", ""];
    points.forEach(([time, score], index) => {
      // A time with no current answer stays empty.
      if (score === null) return;
      const [from, until] = [x(time), x(points[index + 1]?.[0] ?? now)];
      const joined = index > 0 && points[index - 1][1] !== null;
      steps += `${joined ? "L" : "M"}${from} ${y(score)}H${until}`;
      fill += `M${from} 106V${y(score)}H${until}V106Z`;
    });
    line.setAttribute("d", steps);
    area.setAttribute("d", fill);
    limit.setAttribute("d", `M0 ${y(threshold)}H${SPAN_S}`);
  }
  return { element, draw };
}
