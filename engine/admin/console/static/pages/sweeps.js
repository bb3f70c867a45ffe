// What keeps sweeps from deleting, a dry run, and a sweep by hand.
import { api } from "../api.js";
import { may } from "../session.js";
import { ask } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { form, input, submit } from "../ui/form.js";
import { count, listed, number, stamp, sum } from "../ui/format.js";
import { button, card, muted, table, tally } from "../ui/parts.js";
import { notice } from "../ui/states.js";
import { cause, prose } from "../ui/words.js";

/** Only the role that may purge may also start a real sweep. */
const maySweep = () => may("purge");

/** Comes first on every page that speaks of deletion. @param {Api.PolicyResult} policy */
export function stoppedNotice({ stopped = [] }) {
  if (!stopped.length) return null;
  const causes = stopped.map(({ channel, message, hint }) =>
    h("li", {}, channel && `${channel}: `, prose(message), " ", hint && prose(hint)),
  );
  const element = notice("bad", "Some or all of what is due is not being deleted.");
  element.append(h("ul", {}, causes));
  return element;
}

/** The changes of rules that wait for consent. @param {Api.PolicyResult} policy @param {Swept} swept */
export function waitingCard({ waiting = [] }, swept) {
  if (!waiting.length) return null;
  /** @param {string | undefined} channel */
  async function accept(channel) {
    const preview = await api.retention({ dryRun: true, accept: true, channel });
    const title = `Accept the changes to ${channel ?? "every rule"}?`;
    ask(
      {
        title,
        detail: `A sweep runs at once. It would ${outcome(preview)}. That cannot be undone.`,
        verb: "Accept",
        danger: true,
      },
      async () => swept(await api.retention({ accept: true, channel })),
    );
  }
  /** @param {Api.RetentionChange} change */
  function action({ name, hold }) {
    if (hold) return muted(`Needed by hold ${hold}`);
    return maySweep() && button("Accept…", () => accept(name), { "aria-label": `Accept for ${name ?? "the project"}` });
  }
  return card(
    "Waiting for consent",
    muted("Until an administrator accepts, a channel keeps its old rule, and a table or remote folder loses nothing"),
    table(waiting, [
      ["Rule of", (c) => c.name ?? "the project", "tight"],
      ["Change", (c) => prose(c.change), "wide"],
      ["Action", action, "end"],
    ]),
  );
}

/** @typedef {(report: Api.RetentionReport) => Promise<void>} Swept Hears of a real sweep. */

/** @param {Swept} swept */
export function dryRunCard(swept) {
  const result = h("div");
  /** @param {import("../ui/form.js").Values} values */
  async function run({ at }) {
    fill(result);
    fill(result, sweepReport(await api.retention({ dryRun: true, at })));
  }
  async function sweepNow() {
    const detail = `It would ${outcome(await api.retention({ dryRun: true }))}. That cannot be undone.`;
    ask({ title: "Run a sweep now?", detail, verb: "Sweep", danger: true }, async () => swept(await api.retention({})));
  }
  const at = input("As of (blank for now)", "at", { placeholder: "30d, or YYYY-MM-DD" });
  const buttons = [submit("Dry run"), maySweep() && button("Sweep now…", sweepNow)];
  const asking = form("Dry run", run, at, buttons);
  asking.classList.add("inline");
  return card("Dry run", muted("A dry run changes nothing"), asking, result);
}

/** What a sweep deletes, as a list in words. @param {Api.RetentionReport} report */
function deletions({ channels, deleted, files, archivesExpired, auditPruned }) {
  const rows = sum(channels.map((c) => (c.table ? c.deleted : 0)));
  const children = sum(channels.map((c) => c.table?.children ?? 0));
  const more = [
    rows && count(rows, "table row"),
    children && count(children, "child row"),
    files && count(files, "file"),
    archivesExpired && count(archivesExpired, "archive"),
    auditPruned && count(auditPruned, "audit entry", "audit entries"),
  ];
  return listed(count(deleted - rows, "message"), ...more);
}

/** @param {Api.RetentionReport} report */
const outcome = (report) => `delete ${deletions(report)}, and drop the content of ${number(report.contentDropped)}`;

/** Why a sweep left rows of a table, other than for a hold or a failure. @param {Api.RetentionTableReport} [report] */
function rowsLeft(report) {
  if (!report) return [];
  const { waiting, referenced, unreadable, busy } = report;
  return [
    waiting && "Its rule waits for consent, so nothing is deleted.",
    referenced && `Kept by other rows: ${count(referenced, "row")}.`,
    unreadable && `Kept, with no readable time: ${count(unreadable, "row")}.`,
    busy && `Locked or changing, and left for the next sweep: ${count(busy, "row")}.`,
  ].flatMap((text) => text || []);
}

/** @param {Api.RetentionReport} report */
export function sweepReport(report) {
  const { dryRun, at, held, failed, channels, folders, unfinished = [] } = report;
  const rows = [
    ...channels.map((c) => ({ ...c, name: c.table ? `${c.name} (table)` : c.name, left: rowsLeft(c.table) })),
    ...folders.map((f) => ({
      ...f,
      name: `${f.name} (files)`,
      deleted: f.files,
      contentDropped: 0,
      archived: 0,
      left: f.shortened ? [`Only some messages of ${count(f.shortened, "other file")}.`] : [],
    })),
  ].filter((c) => c.deleted + c.contentDropped + c.held + c.failed + c.left.length > 0 || c.skipped);
  const troubled = failed > 0 || unfinished.length > 0 || rows.some((c) => c.skipped);
  const tone = troubled ? "warn" : dryRun ? "info" : "good";
  /** @param {{cause?: string, skipped?: string}} part */
  const why = (part) => prose(part.cause ?? cause(part.skipped ?? "failed"));
  return [
    dryRun
      ? notice(
          tone,
          `A sweep at ${stamp(at)} would ${outcome(report)}.`,
          `Holds would keep ${number(held)}. Nothing was changed.`,
        )
      : notice(
          tone,
          `The sweep deleted ${deletions(report)}${troubled ? ", but did not finish" : ""}.`,
          `It dropped the content of ${number(report.contentDropped)}. Holds kept ${number(held)}.`,
        ),
    unfinished.map((task) => notice("bad", `Not finished: ${task.name}`, why(task))),
    rows.length > 0 &&
      table(rows, [
        [
          "Place",
          (c) => [
            c.name,
            c.skipped && h("small", { class: "bad" }, "Skipped. ", why(c)),
            c.left.map((text) => h("small", {}, text)),
          ],
        ],
        ["Deleted", (c) => tally(c.deleted), "number"],
        ["Content dropped", (c) => tally(c.contentDropped), "number"],
        ["Archived", (c) => tally(c.archived), "number"],
        ["Held", (c) => tally(c.held), "number"],
        ["Failed", (c) => tally(c.failed), "number"],
      ]),
  ];
}
