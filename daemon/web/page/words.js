// Numbers and places, as people read them.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export const count = (value) => compact.format(value);

/** @param {number} part @param {number} whole */
export const percent = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;

/** @param {number} value @param {string} unit as pprof names it */
export function amount(value, unit) {
  const size = Math.abs(value);
  if (value === 0) return "0";
  if (unit === "bytes") return size >= 2 ** 20 ? `${(value / 2 ** 20).toFixed(1)} MiB` : `${(value / 1024).toFixed(1)} KiB`;
  if (unit !== "nanoseconds") return size < 1e5 ? value.toLocaleString("en") : count(value);
  return size >= 1e9 ? `${(value / 1e9).toFixed(2)} s` : `${(value / 1e6).toFixed(size >= 1e8 ? 0 : size >= 1e6 ? 1 : 3)} ms`;
}

/** @param {number} value @param {string} unit */
export const change = (value, unit) => `${value > 0 ? "+" : ""}${amount(value, unit)}`;

/** @param {import("./profile.js").Amounts} amounts */
export const growth = ({ now, base }) => (base ? `${now > base ? "+" : ""}${Math.round((100 * (now - base)) / base)}%` : now ? "new" : "");

/** @param {string} file @param {?number} line */
export const place = (file, line) => (line === null ? file : `${file}:${line}`);

/** In its two largest units. @param {number} seconds */
export function duration(seconds) {
  const whole = Math.round(seconds);
  const parts = [[whole / 86400, "d"], [(whole / 3600) % 24, "h"], [(whole / 60) % 60, "min"], [whole % 60, "s"]];
  const first = parts.findIndex(([size]) => size >= 1);
  return parts.slice(first, first + 2).filter(([size]) => size >= 1).map(([size, unit]) => `${Math.floor(size)} ${unit}`).join(" ") || "0 s";
}

/** On the reader's clock, with the day unless it is today. @param {import("./columns.js").Range} range */
export function period({ from, to }) {
  const [start, end] = [from, to].map((time) => new Date(1000 * time));
  const write = (date, known) => date.toLocaleString([], {
    ...(date.toDateString() !== known.toDateString() && { month: "short", day: "numeric" }),
    hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23",
  });
  return `${write(start, new Date())} – ${write(end, start)}`;
}
