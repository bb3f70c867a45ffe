// Numbers, sizes and times in words. Times are UTC, as everywhere in Ebb.
const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const relative = new Intl.RelativeTimeFormat("en");

/** @param {number} n */
export const number = (n) => whole.format(n);

/** @param {number} n */
export const compact = (n) => short.format(n);

/** @param {number} n @param {string} one */
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** @param {Api.Counts} counts */
export const total = (counts) =>
  // A message that has failed for one destination and waits for another counts as both.
  counts.pending +
  counts.failed +
  counts.delivered +
  counts.filtered +
  counts.cleared +
  counts.stored -
  (counts.partlyFailed ?? 0);

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(n || 1) / 10));
  return power ? `${(n / 1024 ** power).toFixed(1)} ${" KMGT"[power]}iB` : `${n} B`;
}

/** @param {string} time */
export const stamp = (time) => `${time.slice(0, 10)} ${time.slice(11, 19)} UTC`;

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const units = [
  ["year", 365 * 86400],
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];

/** Such as "3 minutes ago" or "in 30 days". @param {string} time @param {string} [now] */
export function fromNow(time, now) {
  const seconds = (Date.parse(time) - (now ? Date.parse(now) : Date.now())) / 1000;
  if (Math.abs(seconds) < 1) return "just now";
  const [unit, length] = units.find(([, length]) => Math.abs(seconds) >= length * 1.5) ?? ["second", 1];
  return relative.format(Math.round(seconds / length), unit);
}

/** @type {Record<string, string>} */
const periodUnits = { s: "second", m: "minute", h: "hour", d: "day", w: "week", y: "year" };

/** Writes out each period such as 30d in a text. @param {string} text */
export const periodsInWords = (text) =>
  text.replace(/(?<![\w.:/-])(\d+)([smhdwy])(?![\w/-])/g, (_, n, unit) => count(Number(n), periodUnits[unit]));

/** Writes the API's lower-case phrase as a sentence. @param {string} phrase */
export const sentence = (phrase) =>
  phrase.replace(/^[a-z]+(?=,? )/, (w) => w[0].toUpperCase() + w.slice(1)).replace(/[^.?!]$/, "$&.");

/** Shows the characters that would hide or reorder the text around them. @param {string} text */
export const visible = (text) =>
  text.replace(
    /[^\P{Cc}\n\t]|[\u200b\u202a-\u202e\u2066-\u2069\ufeff]/gu,
    (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

/** Joins the texts that are given with commas and “and”. @param {(string | number | undefined)[]} texts */
export const listed = (...texts) => new Intl.ListFormat("en").format(texts.filter(Boolean).map(String));
