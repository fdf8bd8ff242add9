// These scripts run after the page's own, and replace some of its global functions.
// This one mends the settings, the prompt, and Start and Stop.
(() => {
  /** @param {string} id */
  const field = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

  field("promptText").value = kit.prompt;
  field("maxTokens").value = String(kit.maxTokens);
  field("apiBaseUrl").readOnly = true;
  field("apiBaseHint").textContent = "Set by jetson-cosmos webui --url";
  for (const id of ["apiPresetsBtn", "apiKeyGroup", "downloadModelBtn"]) {
    field(id).style.display = "none";
  }

  // The server always takes the newest frame.
  field("maxLatency").parentElement?.style.setProperty("display", "none");

  field("promptText").addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    applyPromptSettings();
  });

  const connect = connectWebSocket;
  window.connectWebSocket = () => {
    const before = websocket;
    connect();
    if (websocket === before) return;
    // A WebUI that was restarted has forgotten the prompt that the page shows.
    websocket?.addEventListener("open", () => applyPromptSettings());
    websocket?.addEventListener("message", ({ data }) => {
      if (JSON.parse(data).type === "vlm_response") dispatchEvent(new Event("kit:frame"));
    });
  };

  // The page would pass over a refused camera in silence, or show a parser's error.
  const send = window.fetch;
  window.fetch = async (address, options) => {
    const response = await send(address, options);
    if (address === "/offer" && response.status === 409) throw Error((await response.json()).error);
    return response;
  };

  const forgetCaption = () =>
    fetch(`/kit/new-camera?session_id=${encodeURIComponent(sessionId)}`, { method: "POST" })
      .catch(() => {}); // The banner says when the WebUI is gone.
  field("cameraSelect").addEventListener("change", forgetCaption);

  const startCamera = start;
  window.start = async () => {
    await forgetCaption();
    await startCamera();
    if (isAnalysisRunning) await showWebcamAndSendItSmall();
    else stop();
  };

  // The server then decodes no more than the model takes, and encodes no picture to send back.
  async function showWebcamAndSendItSmall() {
    const sender = peerConnection?.getSenders()[0];
    if (!localStream || !sender) return;
    videoElement.srcObject = localStream;
    const { width = 0, height = 0 } = localStream.getVideoTracks()[0].getSettings();
    const parameters = sender.getParameters();
    for (const encoding of parameters.encodings) {
      encoding.scaleResolutionDownBy = Math.max(1, Math.sqrt((width * height) / kit.maxPixels));
    }
    await sender.setParameters(parameters);
  }

  // The page hides Start half a second after a click, even if the camera has failed by then.
  const startButton = field("bigStartBtn");
  new MutationObserver(() => {
    const stopped = !field("smallStopBtn").classList.contains("show");
    if (stopped && startButton.classList.contains("streaming")) {
      startButton.classList.remove("streaming");
    }
  }).observe(startButton, { attributeFilter: ["class"] });

  addEventListener("pagehide", () => stop());

  async function reopenUnpluggedWebcam() {
    if (isAnalysisRunning && localStream?.getVideoTracks()[0]?.readyState === "ended") {
      try {
        const deviceId = selectedCameraId ? { exact: selectedCameraId } : undefined;
        const video = { deviceId, width: { ideal: 1280 }, height: { ideal: 720 } };
        const [track] = (await navigator.mediaDevices.getUserMedia({ video })).getVideoTracks();
        if (isAnalysisRunning) {
          localStream = new MediaStream([track]);
          await peerConnection?.getSenders()[0].replaceTrack(track);
          await showWebcamAndSendItSmall();
        } else {
          track.stop();
        }
      } catch {
        // It is still unplugged.
      }
    }
    setTimeout(reopenUnpluggedWebcam, 2000);
  }
  reopenUnpluggedWebcam();
})();
