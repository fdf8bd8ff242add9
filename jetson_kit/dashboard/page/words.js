// Times, lengths and numbers as a person reads them.

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

/** In its two largest units, such as "1 h 32 min". @param {number} seconds */
export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  /** @type {(large: string, rest: number, unit: string) => string} */
  const two = (large, rest, unit) => (rest ? `${large} ${rest} ${unit}` : large);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return two(`${Math.floor(whole / 60)} min`, whole % 60, "s");
  const minutes = Math.round(whole / 60);
  if (minutes < 48 * 60) return two(`${Math.floor(minutes / 60)} h`, minutes % 60, "min");
  const hours = Math.round(minutes / 60);
  return two(count(Math.floor(hours / 24), "day"), hours % 24, "h");
}

/** @param {Intl.DateTimeFormatOptions} options */
function writer(options) {
  const format = new Intl.DateTimeFormat([], options);
  return (/** @type {number} */ time) => format.format(1000 * time);
}
export const clock = writer({ timeStyle: "medium" });
export const minute = writer({ timeStyle: "short" });
export const shortDay = writer({ month: "short", day: "numeric" });
export const day = writer({ dateStyle: "full" });
export const moment = writer({ dateStyle: "medium", timeStyle: "medium" });

const SPAN = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });

/** @param {Period} period */
export const periodText = ({ since, until }) => SPAN.formatRange(1000 * since, 1000 * Math.max(since, until));

/** The time of day, with the date unless that is the day of `beside`. @param {number} time @param {number} beside */
export const timeBeside = (time, beside) => (day(time) === day(beside) ? clock(time) : moment(time));

/** Thresholds near 0 and 1 are common, so those keep more digits. @param {number} score */
export const scoreText = (score) =>
  Math.abs(score - 0.5) > 0.49 && score % 1 ? String(Number(score.toFixed(4))) : score.toFixed(2);

/** @param {number} mib */
export const size = (mib) => (mib < 1024 ? `${Math.round(mib)} MiB` : `${Number((mib / 1024).toFixed(1))} GiB`);

/** @param {...(string | false | null | undefined | 0)} parts Those that are empty are left out. */
export const facts = (...parts) => parts.filter(Boolean).join(" · ");
