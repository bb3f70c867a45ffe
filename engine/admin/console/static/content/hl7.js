// Splits HL7 v2 messages into segments and fields, and pairs those of two messages.

export const MAX_SEGMENTS = 5000;
const MAX_FIELDS = 200;
/** How many segments ahead a moved one is looked for. */
const LOOK_AHEAD = 50;

/** @typedef {{name: string, text: string, separator: string}} Segment */

/** Gives up to one more than MAX_SEGMENTS, or null if the text is not HL7. @param {string} text @returns {Segment[] | null} */
export function segments(text) {
  const message = text.trimStart();
  if (!message.startsWith("MSH") || message.length < 8) return null;
  const separator = message[3];
  // Where the header ends in CR, a bare LF is data.
  const end = /[\r\n]/.exec(message)?.[0] === "\n" ? /[\r\n]+/ : /\r[\r\n]*/;
  return message
    .split(end, MAX_SEGMENTS + 1)
    .filter(Boolean)
    .map((line) => ({ name: line.slice(0, 3), text: line, separator }));
}

/** Field 1 comes first. The last also holds any past MAX_FIELDS. @param {Segment | undefined} segment */
export function fields(segment) {
  if (!segment) return [];
  const { name, text, separator } = segment;
  const rest = text.slice(text[3] === separator ? 4 : 3);
  const values = rest.split(separator, MAX_FIELDS);
  values.push(rest.slice(values.join(separator).length + 1));
  return name === "MSH" ? [separator, ...values] : values;
}

/** Pairs segments so that one added or removed does not mark all that follow. @param {Segment[]} received @param {Segment[]} sent */
export function pair(received, sent) {
  /** @type {[Segment | undefined, Segment | undefined][]} */
  const pairs = [];
  /** @param {Segment[]} list @param {number} from @param {Segment} wanted @param {"name" | "text"} by */
  const ahead = (list, from, wanted, by) => list.slice(from, from + LOOK_AHEAD).some((s) => s[by] === wanted[by]);
  let i = 0;
  let j = 0;
  while (i < received.length || j < sent.length) {
    const a = received.at(i);
    const b = sent.at(j);
    let removed = !b;
    let added = !a;
    if (a && b && a.text !== b.text) {
      removed = ahead(received, i, b, "text");
      added = !removed && ahead(sent, j, a, "text");
      if (!removed && !added && a.name !== b.name) {
        added = ahead(sent, j, a, "name");
        removed = !added;
      }
    }
    pairs.push([added ? undefined : received[i++], removed ? undefined : sent[j++]]);
  }
  return pairs;
}
