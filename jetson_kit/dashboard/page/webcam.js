// This browser's own camera, sent to the dashboard as JPEGs over the page's connection.
import { address, call, changed, messageOf, post, Refusal } from "./api.js";
import { button, el, setText, sleep, toast } from "./dom.js";
import { scaledJpeg } from "./scaling.js";

const FRAME_MS = 200;
const LONGEST_EDGE = 960;
const RETRY_MS = 2000;

/** The camera that this tab feeds. It is kept across a reload. */
let sharing = sessionStorage.getItem("webcam");
/** A camera takes frames from one sender at a time. A copy of this tab is another sender. */
const SENDER = Math.random().toString(36).slice(2);
let running = false;
let missedStates = 0;

/** The button that starts and stops sharing. Only a browser's camera has it. @param {string} name */
export function sharingButton(name) {
  const toggle = button("", () => share(sharing === name ? null : name), "small");
  const element = el("div", "sharing", toggle);
  /** @param {CameraState} camera */
  function show(camera, { onlyIfUsable = false } = {}) {
    toggle.disabled = camera.is_shared && sharing !== name;
    element.hidden = !camera.in_browser || (onlyIfUsable && toggle.disabled);
    setText(toggle, sharing === name ? "Stop sharing" : toggle.disabled ? "Another device is sharing" : "Share this device's camera");
  }
  return { element, show };
}

/** Lets the camera go at once, so that another device, or this page after a reload, can have it. */
function release() {
  if (sharing) navigator.sendBeacon(address("release"), JSON.stringify({ camera: sharing, sender: SENDER }));
}
addEventListener("pagehide", release);

/** @param {string | null} name */
function share(name) {
  if (name !== sharing) release();
  sharing = name;
  if (name) sessionStorage.setItem("webcam", name);
  else sessionStorage.removeItem("webcam");
  if (name && !running) send();
}

/** @param {State} state */
export function followWebcams(state) {
  const isListed = state.cameras.some((camera) => camera.name === sharing);
  // A camera that was removed elsewhere must stop filming. One that is new may miss a state.
  missedStates = isListed || !sharing ? 0 : missedStates + 1;
  if (missedStates > 2) share(null);
  else if (isListed && !running) share(sharing);
}

/** Adds this device's camera under a free name. @param {State} state */
export async function addWebcam(state) {
  let name = "webcam";
  for (let n = 2; state.cameras.some((camera) => camera.name === name); n++) name = `webcam-${n}`;
  try {
    // Asked first, so that a refusal leaves no dead camera in the file.
    stop(await openCamera());
    await post("camera", { changes: { name, source: `browser://${name}` } });
    share(name);
    changed();
    location.hash = "#live";
  } catch (error) {
    toast(messageOf(error));
  }
}

async function openCamera() {
  if (!navigator.mediaDevices) throw new Error("The browser offers its camera only on localhost, or with --lan.");
  const video = { width: { ideal: 1280 }, height: { ideal: 720 }, facingMode: "environment" };
  return navigator.mediaDevices.getUserMedia({ video }).catch((error) => {
    throw new Error(`The browser gave no camera: ${error.message}. Allow it in the address bar.`);
  });
}

const stop = (/** @type {MediaStream} */ stream) => stream.getTracks().forEach((track) => track.stop());

async function send() {
  running = true;
  for (let hasWorked = false; sharing; await sleep(sharing ? RETRY_MS : 0)) {
    try {
      const stream = await openCamera();
      hasWorked = true;
      await sendFrames(stream).finally(() => stop(stream));
    } catch (error) {
      // A camera that was unplugged may come back.
      if (hasWorked) continue;
      toast(messageOf(error));
      share(null);
    }
  }
  running = false;
}

/** @param {MediaStream} stream */
async function sendFrames(stream) {
  const video = el("video", { srcObject: stream, muted: true, playsInline: true });
  const [track] = stream.getVideoTracks();
  await video.play();
  while (sharing && track.readyState === "live") {
    const [pause, camera] = [sleep(FRAME_MS), sharing];
    // A phone mutes the camera of a hidden page, and its last frame must not pass for a new one.
    if (!track.muted && !video.paused) {
      const body = await scaledJpeg(video, video.videoWidth, video.videoHeight, LONGEST_EDGE);
      if (camera === sharing) await push(camera, body);
    } else {
      await video.play().catch(() => {});
    }
    await pause;
  }
}

/** @param {string} camera @param {Blob} body */
async function push(camera, body) {
  try {
    await call(address("push", { camera, sender: SENDER }), { method: "POST", body, signal: AbortSignal.timeout(15000) });
  } catch (error) {
    if (!(error instanceof Refusal && error.status === 409)) return sleep(RETRY_MS);
    toast(error.message);
    share(null);
  }
}
