// Pictures and clips are made small here, which spares the network and the board's memory.
import { el } from "./dom.js";

const CLIP_EDGE = 640;
const LONGEST_CLIP_S = 300;
const FRAMES_WANTED = 120;
const [LEAST_FPS, BEST_FPS] = [1, 4];

/**
 * @param {CanvasImageSource} source @param {number} width @param {number} height
 * @param {number} longestEdge
 * @returns {Promise<Blob>}
 */
export function scaledJpeg(source, width, height, longestEdge) {
  const scale = Math.min(1, longestEdge / Math.max(width, height));
  const canvas = el("canvas", { width: Math.round(width * scale) || 1, height: Math.round(height * scale) || 1 });
  canvas.getContext("2d")?.drawImage(source, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve, reject) =>
    canvas.toBlob((jpeg) => (jpeg ? resolve(jpeg) : reject(new Error("The browser could not read the picture."))), "image/jpeg", 0.85));
}

/**
 * Evenly spaced frames of a video: for each, its length in four bytes, and then a JPEG.
 * @param {string} src @param {AbortSignal} signal @param {(share: number) => void} onProgress
 */
export async function sampledClip(src, signal, onProgress) {
  const unreadable = new Error("This browser can open that file neither as a picture nor as a video.\nNext: use jetson-cosmos ask, which takes many more kinds");
  const video = el("video", { muted: true, playsInline: true, preload: "auto" });
  /** @param {string} event @param {() => void} cause */
  const after = (event, cause) => new Promise((resolve, reject) => {
    video.addEventListener(event, resolve, { once: true });
    video.onerror = () => reject(unreadable);
    cause();
  });
  await after("loadedmetadata", () => (video.src = src));
  // A browser's own recordings give their length only once their end has been sought.
  if (video.duration === Infinity) await after("seeked", () => (video.currentTime = Number.MAX_SAFE_INTEGER));
  const seconds = video.duration;
  if (!video.videoWidth || !(seconds > 0)) throw unreadable;
  if (seconds > LONGEST_CLIP_S) throw new Error("The page takes videos of up to 5 minutes.\nNext: use jetson-cosmos ask, which takes any length");
  const frames = Math.max(2, Math.ceil(seconds * Math.min(BEST_FPS, Math.max(LEAST_FPS, FRAMES_WANTED / seconds))));
  const parts = [];
  for (let index = 0; index < frames; index++) {
    signal.throwIfAborted();
    await after("seeked", () => (video.currentTime = (seconds * index) / frames + 0.001));
    const jpeg = await scaledJpeg(video, video.videoWidth, video.videoHeight, CLIP_EDGE);
    parts.push(Uint32Array.of(jpeg.size), jpeg);
    onProgress((index + 1) / frames);
  }
  return { body: new Blob(parts), fps: frames / seconds };
}
