// Times and durations as an address may hold them. base/parse.c reads the same forms.

const DATE = /^(\d{4})-?(\d\d)-?(\d\d)(?:[T ]?(\d\d):?(\d\d)(?::?(\d\d(?:[.,]\d+)?))?(?:Z|([-+ ])(\d\d)(?::?(\d\d))?)?)?$/i;

/** In UTC if it has no zone, where Date.parse() would take the browser's. @param {string} text */
function secondsOfDate(text) {
  const match = DATE.exec(text);
  if (!match) return NaN;
  const [, year, month, day, hour = "00", minute = "00", second = "0", sign, zoneHour = "00", zoneMinute = "00"] = match;
  const zone = `${sign === "-" ? "-" : "+"}${zoneHour}:${zoneMinute}`;
  return Date.parse(`${year}-${month}-${day}T${hour}:${minute}${zone}`) / 1000 + Number(second.replace(",", "."));
}

/** Unix seconds. NaN for a time that moves, like `-5m`, and for what is no time. @param {string} [text] */
export function secondsOf(text = "") {
  const bare = text.trim();
  const number = /^\d+(\.\d+)?$/.test(bare) ? Number(bare) : NaN;
  return ((Number.isNaN(number) || bare.startsWith("20")) && secondsOfDate(bare)) || number;
}

/** @type {Record<string, number>} */
const UNIT_SECONDS = { ms: 0.001, m: 60, h: 3600 };

/** In seconds, of one that a recording may have: `30`, `500ms`, `1m30s`. The daemon refuses what is none. @param {string} text */
export const lengthOf = (text) =>
  [...text.toLowerCase().matchAll(/([\d.]+) *(ms|m|h)?/g)].reduce((sum, [, number, unit]) => sum + Number(number) * (UNIT_SECONDS[unit] ?? 1), 0);
