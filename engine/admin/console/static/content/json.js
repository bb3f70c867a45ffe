// Lays JSON out a value to a line. It copies each token as written, since parsing would round a large integer.

export const MAX_LINES = 5000;

/**
 * @typedef {object} Line
 * @property {number} depth
 * @property {string} text
 * @property {number} place The same for the same path, among texts that share their places.
 * @property {string} value The token at that place: a scalar or an opening bracket.
 */

/** @param {string} text Valid JSON. */
function* tokens(text) {
  const start = /["{}[\],]|[^\s"{}[\],:]+/g;
  for (let match; (match = start.exec(text));) {
    if (match[0] === '"') {
      let end = start.lastIndex;
      while (text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
      start.lastIndex = end + 1;
    }
    yield text.slice(match.index, start.lastIndex);
  }
}

/** Gives up to one more than MAX_LINES, or null if the text is not JSON.
 * @param {string} text @param {Map<string, number>} places Numbers for paths, which as text could be far longer than the message. */
export function jsonLines(text, places) {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  /** @type {Line[]} */
  const lines = [];
  /** @type {{line: Line, length: number}[]} */
  const open = [];
  let key = "";
  for (const token of tokens(text)) {
    if (lines.length > MAX_LINES) break;
    const parent = open[open.length - 1];
    if (token === ",") {
      lines[lines.length - 1].text += token;
    } else if (token === "}" || token === "]") {
      open.pop();
      if (parent.length) lines.push({ ...parent.line, text: token });
      else parent.line.text += token;
    } else if (parent?.line.value === "{" && !key) {
      key = token;
    } else {
      const path = parent ? `${parent.line.place}/${key || parent.length}` : "";
      const place = places.get(path) ?? places.size;
      const line = { depth: open.length, text: key ? `${key}: ${token}` : token, place, value: token };
      places.set(path, place);
      lines.push(line);
      key = "";
      if (parent) parent.length++;
      if (token === "{" || token === "[") open.push({ line, length: 0 });
    }
  }
  return lines;
}
