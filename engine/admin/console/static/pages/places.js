// Each place's answer to a purge or an export.
import { h } from "../ui/dom.js";
import { count, listed, number, stamp, sum } from "../ui/format.js";
import { table, tally } from "../ui/parts.js";
import { plain, prose } from "../ui/words.js";

/** A count that makes a purge or an export incomplete. @param {number | undefined} n */
export const left = (n) => (n ? h("strong", { class: "warn" }, number(n)) : tally(0));

/** @param {{name: string, kind: string}} place */
export const placeName = ({ name, kind }) => [h("strong", {}, name), kind !== name && h("small", {}, plain(kind))];

/** @param {{notes?: string[]}} place */
export const placeNotes = ({ notes = [] }) => notes.map((note) => h("div", {}, prose(note)));

/** @param {Api.AuditPlace[]} places @param {string} heading What the column of erased items is called. */
export const placeTable = (places, heading) =>
  table(places, [
    ["Place", placeName],
    [
      heading,
      (p) => [
        tally(p.erased),
        p.children && h("small", {}, `+ ${count(p.children, "child row")}`),
        p.files && h("small", {}, `+ ${count(p.files, "file")}`),
      ],
      "number",
    ],
    ["Held", (p) => left(p.held), "number"],
    ["Pending", (p) => left(p.pending), "number"],
    ["Failed", (p) => left(p.failed), "number"],
    ["Not searched", (p) => left(p.unsearched), "number"],
    ["Tied to nobody", (p) => tally(p.untied ?? 0), "number"],
    ["Notes", placeNotes, "wide"],
  ]);

/** @param {Api.AuditPlace[]} places @param {string[]} kinds */
export const erasedIn = (places, ...kinds) => sum(places.map((p) => (kinds.includes(p.kind) ? p.erased : 0)));

/**
 * All that a purge took, as a list in words.
 * @param {{deleted: number, archivedRows?: number, places: Api.AuditPlace[]}} receipt
 *   deleted counts messages and archived rows together.
 */
export function erasures({ deleted, archivedRows = 0, places }) {
  const rows = erasedIn(places, "table");
  const loose = erasedIn(places, "folder", "bucket", "source");
  const files = loose + sum(places.map((p) => p.files ?? 0));
  const elsewhere = erasedIn(places, "eraser");
  const more = [
    rows && count(rows, "table row"),
    archivedRows && count(archivedRows, "archived row"),
    files && count(files, "file"),
    elsewhere && `${count(elsewhere, "item")} in other systems`,
  ];
  return listed(count(deleted - archivedRows, "message"), ...more);
}

/** What no purge reaches. @param {Api.PurgeResult} result */
export function outOfReach({ backups, forgotten, receipt }) {
  const items = [
    ...backups.map(
      (b) =>
        `${count(b.count, "backup")} from ${stamp(b.first)} to ${stamp(b.last)}, ${b.keyId ? `under the key ${b.keyId}` : "not encrypted"}`,
    ),
    ...forgotten.map((name) => `${name}, which was given up for lost`),
    ...(receipt?.unreachable ?? []),
  ];
  if (!items.length) return null;
  const list = h(
    "ul",
    {},
    items.map((item) => h("li", {}, prose(item))),
  );
  return h("div", { class: "body" }, h("h3", {}, "Out of a purge's reach"), list);
}
