// JSON and plain text, with received and sent side by side.
import { h } from "../ui/dom.js";
import { number } from "../ui/format.js";
import { notice } from "../ui/states.js";
import { excerpt, inParts } from "./excerpt.js";
import { jsonLines, MAX_LINES } from "./json.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { Line } from "./json.js" */

const MAX_INDENT = 20;

/** @param {Child} received @param {Child} sent */
const panes = (received, sent) =>
  h(
    "div",
    { class: "panes" },
    h("div", {}, h("h3", {}, "Received"), received),
    sent && h("div", {}, h("h3", {}, "Sent"), sent),
  );

/** @param {string} text */
const plain = (text) => h("pre", {}, excerpt(text, 5000));

/** @param {string} body @param {string | undefined} output */
export const textView = (body, output) => panes(plain(body), output !== undefined && plain(output));

/** Gives null unless the body is JSON. @param {string} body @param {string | undefined} output @param {boolean} onlyChanges */
export function jsonView(body, output, onlyChanges) {
  /** @type {Map<string, number>} */
  const places = new Map();
  const received = jsonLines(body, places);
  if (!received) return null;
  const sent = output === undefined ? null : jsonLines(output, places);
  return [
    Math.max(received.length, sent?.length ?? 0) > MAX_LINES &&
      notice(
        "info",
        `Only the first ${number(MAX_LINES)} lines are compared.`,
        "Download the message to read all of it.",
      ),
    panes(
      marked(received, sent ?? received, "del", onlyChanges),
      sent ? marked(sent, received, "ins", onlyChanges) : output !== undefined && plain(output),
    ),
  ];
}

/** @param {Line[]} lines @param {Line[]} others @param {"del" | "ins"} mark @param {boolean} onlyChanges */
function marked(lines, others, mark, onlyChanges) {
  const values = new Map(others.map((line) => [line.place, line.value]));
  function* rows() {
    for (const { depth, text, place, value } of lines) {
      const changed = lines !== others && values.get(place) !== value;
      if (changed || !onlyChanges)
        yield h("div", {}, "  ".repeat(Math.min(depth, MAX_INDENT)), h(changed ? mark : "span", {}, excerpt(text)));
    }
  }
  const pre = h("pre");
  return [pre, inParts(pre, rows())];
}
