// Numbers and places, as people read them.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const BYTES = ["B", "KiB", "MiB", "GiB", "TiB"].map((name, i) => ({ name, scale: 1024 ** i, decimals: [0, 1, 1][i] ?? 2 }));

/** @param {number} value */
export const count = (value) => compact.format(value);

/** @param {number} part @param {number} whole */
export const percent = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;

/** With only the digits that its standard error supports, as profile/precision.h has it. */
function fixed(value, error, decimals) {
  const place = Math.floor(Math.log10(error));
  if (place <= -decimals) return value.toFixed(decimals);
  return (Math.round(value / 10 ** place) * 10 ** place).toFixed(Math.max(-place, 0));
}

/** @param {{now: number, variance: number}} part @param {number} whole */
export const share = ({ now, variance }, whole) =>
  `${whole ? fixed((100 * now) / whole, (100 * Math.sqrt(variance)) / Math.abs(whole), 1) : "0.0"}%`;

/** @param {number} value @param {string} unit as pprof names it @param {number} variance */
export function amount(value, unit, variance = 0) {
  const size = Math.abs(value);
  const inUnits = (scale, decimals) => fixed(value / scale, Math.sqrt(variance) / scale, decimals);
  if (value === 0) return "0";
  if (unit === "bytes") {
    const { name, scale, decimals } = BYTES.findLast((candidate) => size >= candidate.scale) ?? BYTES[0];
    return `${inUnits(scale, decimals)} ${name}`;
  }
  // There may be less than one exception for each request.
  if (unit !== "nanoseconds" && size < 100 && !Number.isInteger(value)) return inUnits(1, 1 - Math.floor(Math.log10(size)));
  if (unit !== "nanoseconds") return size < 1e5 ? Number(inUnits(1, 0)).toLocaleString("en") : count(Number(inUnits(1, 0)));
  return size >= 1e9 ? `${inUnits(1e9, 2)} s` : `${inUnits(1e6, size >= 1e8 ? 0 : size >= 1e6 ? 1 : 3)} ms`;
}

/** @param {number} value @param {string} unit @param {number} variance */
export const change = (value, unit, variance) => `${value > 0 ? "+" : ""}${amount(value, unit, variance)}`;

/**
 * In the unit of a comparison, if the profile is one.
 * @param {import("./profile.js").Profile} profile @param {number} value @param {number} variance
 */
export function amountIn({ unit, comparison }, value, variance) {
  const divisor = comparison?.divisor ?? 1;
  return amount(value / divisor, unit, variance / divisor ** 2);
}

/** @param {import("./profile.js").Profile} profile @param {import("./profile.js").Amounts} amounts */
export const changeIn = (profile, { now, base, variance, baseVariance }) => `${now > base ? "+" : ""}${amountIn(profile, now - base, variance + baseVariance)}`;

/** @param {import("./profile.js").Amounts} amounts */
export function growth({ now, base, variance, baseVariance }) {
  if (!base) return now ? "new" : "";
  if (now / base > 10) return `×${count(Math.round(now / base))}`;
  const rise = fixed((100 * (now - base)) / base, (100 * Math.sqrt(variance + baseVariance * (now / base) ** 2)) / Math.abs(base), 0);
  return `${now > base ? "+" : ""}${Number(rise)}%`;
}

/** @param {string} file @param {?number} line */
export const place = (file, line) => (line === null ? file : `${file}:${line}`);

/** A commit is known by its start, as in the SVG's heading. @param {string} key @param {string} value */
export const labelValue = (key, value) => (key.endsWith("version") ? value.replace(/^([\da-f]{12})[\da-f]{28,}/, "$1…") : value);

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
