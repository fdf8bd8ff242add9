// Runs after the page's own script, and replaces some of its global functions.
(() => {
  const element = (id) => document.getElementById(id);

  element("promptText").value = kit.prompt;
  element("maxTokens").value = kit.maxTokens;
  element("apiBaseUrl").readOnly = true;
  element("apiBaseHint").textContent = "Set by jetson-cosmos webui --url";
  for (const id of ["apiPresetsBtn", "apiKeyGroup", "downloadModelBtn"]) {
    element(id).style.display = "none";
  }

  // Without its libraries, the page would insert the model's words as HTML.
  const asText = (text) => Object.assign(document.createElement("p"), { textContent: text }).innerHTML;
  if (window.marked && window.DOMPurify) {
    marked.use({ renderer: { html: asText } });
  } else {
    window.renderMarkdown = (text) => asText(text).replaceAll("\n", "<br>");
    element("markdownToggle").style.display = "none";
  }

  const banner = Object.assign(document.createElement("div"), { id: "kitBanner", hidden: true });
  banner.setAttribute("role", "alert");
  banner.style.cssText = "position:fixed;inset:auto 0 0;z-index:99999;padding:16px 24px;" +
    "background:#8a1c1c;color:#fff;font-weight:600;text-align:center";
  document.body.append(banner);

  // The page's badge knows only about the video, and stays green when the model is gone.
  const showBadge = window.updateStatus;
  let badge = ["Disconnected", "disconnected"];
  let model = { state: "ready", message: "" };
  let videoTrouble = "";

  function show() {
    const ready = model.state === "ready";
    showBadge(...(ready ? badge : [model.badge ?? `Model ${model.state}`, "disconnected"]));
    banner.textContent = ready ? videoTrouble : model.message;
    banner.hidden = !banner.textContent;
  }

  window.updateStatus = (message, kind) => {
    badge = [message, kind];
    if (message.startsWith("Error: ")) videoTrouble = `The camera did not start. ${message}`;
    if (kind === "processing") videoTrouble = "";
    show();
  };

  let waitingSince = null;
  function checkVideo() {
    const state = peerConnection?.connectionState;
    if (state === "connected") videoTrouble = "";
    waitingSince = state && state !== "connected" ? (waitingSince ?? Date.now()) : null;
    if (waitingSince && Date.now() - waitingSince > 8000) {
      videoTrouble = location.protocol === "https:"
        ? "The video is not getting through. It travels over UDP: check for a firewall or VPN."
        : "The video is not getting through. A forwarded port cannot carry it: run jetson-cosmos webui --lan";
    }
  }

  async function poll() {
    try {
      const response = await fetch("/kit/state");
      // A restarted WebUI wants the password again.
      if (response.status === 401) return location.reload();
      const known = model.models;
      model = await response.json();
      if (known && String(known) !== String(model.models)) fetchModels();
    } catch {
      const message = "The WebUI is not answering. On its machine, run: jetson-cosmos webui";
      model = { ...model, state: "gone", badge: "Disconnected", message };
    }
    checkVideo();
    show();
    setTimeout(poll, 2000);
  }
  poll();
})();
