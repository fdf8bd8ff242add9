// Board: the server, its plan, and this machine's memory and temperature.
import { el, heading, setChildren } from "./dom.js";
import { size } from "./words.js";

/** @type {Record<string, string>} */
const MEMORY_ROWS = {
  weights: "Model weights", runtime: "Engine runtime", vision: "Vision encoder", kv_cache: "KV cache",
  processes: "Engine processes", gateway: "Gateway", dashboard: "Dashboard", system: "System", reserve: "Your reserve",
};

/** @param {[string, unknown][]} rows Those with no value are left out. */
const facts = (rows) =>
  el("dl", {}, ...rows.flatMap(([name, value]) =>
    value === null || value === undefined ? [] : [el("dt", {}, name), el("dd", {}, String(value))]));

/** @param {State} state */
function serverPanel(state) {
  const { server } = state;
  const { label, tone } = state.model;
  const fault = state.faults.find((each) => each.key === "model");
  const failure = server.last_failure;
  return [
    el("div", "row", el("h2", "grow", "Server"), el("span", `pill ${tone}`, label)),
    ...(["starting", "recovering"].includes(server.state) ? [el("progress", { ariaLabel: label })] : []),
    ...(fault?.lines ?? []).map((line) => el("p", "words", line)),
    ...(fault?.next ? [el("p", {}, "Next: ", el("code", {}, fault.next))] : []),
    facts([["Model", server.model], ["API", server.url], ["Restarts", server.restarts]]),
    ...(failure ? [
      el("h3", {}, `Last failure, ${new Date(failure.time).toLocaleString()}`),
      el("p", "words", failure.summary),
      el("p", "words", `Next: ${failure.remedy}`),
    ] : []),
  ];
}

/** @param {State} state */
function planPanel({ server: { plan } }) {
  const title = el("h2", {}, "Plan");
  if (!plan) return [title, el("p", "muted", "A plan is shown while jetson-cosmos serve runs on this machine.")];
  const memory = Object.entries(MEMORY_ROWS).filter(([key]) => plan.memory[`${key}_mib`]);
  return [
    title,
    facts([
      ["Board", plan.board], ["Profile", plan.profile], ["Engine", plan.engine], ["Image", plan.image],
      ["Context length", plan.max_model_len && `${plan.max_model_len} tokens`],
      ["Largest picture", plan.max_image_pixels && `${plan.max_image_pixels.toLocaleString()} pixels`],
      ["Requests at once", plan.max_num_seqs],
    ]),
    el("h3", {}, "Planned memory"),
    facts(memory.map(([key, name]) => [name, size(plan.memory[`${key}_mib`])])),
    ...plan.warnings.map((text) => el("p", "muted", text)),
  ];
}

/** @param {State} state */
function machinePanel({ machine, name }) {
  const used = machine.total_mib - machine.available_mib;
  const temperatures = Object.entries(machine.temperatures_c);
  return [
    el("h2", {}, name),
    el("meter", { value: used / machine.total_mib, high: 0.97, ariaLabel: "Memory in use" }),
    facts([
      ["Memory available", `${size(machine.available_mib)} of ${size(machine.total_mib)}`],
      ["This dashboard", size(machine.dashboard_mib)],
      ...temperatures.map(([zone, celsius]) => /** @type {[string, string]} */ ([`Temperature, ${zone}`, `${celsius.toFixed(0)} °C`])),
      ["Temperature", temperatures.length ? null : "No sensor"],
    ]),
  ];
}

/** @param {State} state */
function loadPanel(state) {
  const lags = state.cameras.map((camera) => {
    const known = camera.rules.flatMap((rule) => (rule.lag_s === null || rule.answer === "unknown" ? [] : [rule.lag_s]));
    return /** @type {[string, string]} */ ([`Lag of ${camera.name}`, known.length ? `${Math.max(...known).toFixed(1)} s` : "No answer"]);
  });
  return [
    el("h2", {}, "Load"),
    facts([["Checks a second", state.checks_per_s.toFixed(2)], ["The rules need", state.needed_per_s.toFixed(2)], ...lags]),
  ];
}

/** @returns {View} */
export function boardView() {
  const panels = [serverPanel, planPanel, machinePanel, loadPanel].map((fill) => ({ fill, box: el("section", "card padded stack") }));
  return {
    element: el("div", "stack", heading("Board", null), el("div", "panels", ...panels.map(({ box }) => box))),
    update: (state) => panels.forEach(({ fill, box }) => setChildren(box, fill(state))),
  };
}
