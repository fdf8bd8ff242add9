// The one word, and its colour, for a camera and for a rule's answer.

/** @type {Record<string, [string, Tone]>} */
const CAMERA_WORDS = {
  ok: ["Live", "good"],
  starting: ["Connecting", ""],
  ended: ["Ended", ""],
  stale: ["No picture", "warn"],
  lost: ["Lost", "warn"],
  black: ["Black picture", "warn"],
  covered: ["Covered", "warn"],
  frozen: ["Frozen", "warn"],
};

/** Green only if the camera has a picture and all its rules are quiet. @param {CameraState} camera @returns {[string, Tone]} */
export function cameraStatus(camera) {
  if (camera.rules.some((rule) => rule.alert_id)) return ["Alert", "bad"];
  if (camera.status !== "ok") return CAMERA_WORDS[camera.status] ?? [camera.status, "warn"];
  const working = camera.rules.filter((rule) => !rule.resting);
  if (working.some((rule) => rule.answer === "unknown")) return ["Not checked", "warn"];
  return working.length ? CAMERA_WORDS.ok : ["Live", ""];
}

/** @param {RuleState} rule @returns {[string, Tone]} */
export function ruleStatus(rule) {
  if (rule.alert_id) return [`Alert: ${rule.answer}`, "bad"];
  if (rule.resting) return ["Off", ""];
  if (rule.answer === "unknown") return ["Unknown", "warn"];
  if (rule.threshold === null) return ["Caption", ""];
  return [rule.answer === "yes" ? "Yes" : "No", rule.answer === rule.when ? "warn" : "good"];
}
