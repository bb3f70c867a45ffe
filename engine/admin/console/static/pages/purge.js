// Previews a purge, confirms it, and says what it did.
import { api, isUnanswered } from "../api.js";
import { ask } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { describeSelector, readSelector, selectorInputs } from "../ui/filters.js";
import { checkbox, form, input, reasonInput, submit } from "../ui/form.js";
import { count, sum, visible } from "../ui/format.js";
import { pageLink } from "../ui/links.js";
import { button, card, muted, table, tally, unsearched } from "../ui/parts.js";
import { empty, load, notice, toast } from "../ui/states.js";
import { erasedIn, erasures, outOfReach, placeTable } from "./places.js";
import { downloadButton } from "./receipts.js";
import { closedTenantsCard } from "./tenants.js";

/** @typedef {Parameters<Api.Calls["purge"]>[0]} Request */
/** @typedef {(outcome: import("../ui/dom.js").Child) => void} Show Puts an outcome in the place of the preview. */

export async function purgePage() {
  const result = h("div", { class: "stack" });
  const closed = h("div", { class: "stack" });
  /** @returns {Promise<void>} */
  const listClosed = () => load(closed, async () => closedTenantsCard((await api.closedTenants()).tenants, listClosed));
  let edits = 0;
  /** @param {import("../ui/dom.js").Child} outcome */
  function show(outcome) {
    fill(result, outcome);
    listClosed();
  }

  /** @param {import("../ui/form.js").Values} values */
  async function look(values) {
    const request = {
      ...readSelector(values),
      includePending: Boolean(values.includePending),
      close: Boolean(values.close),
    };
    const asked = edits;
    fill(result);
    const preview = await api.purge(request);
    if (asked === edits) fill(result, previewCard(request, preview, show));
  }

  const inputs = [
    await selectorInputs(),
    checkbox("Include undelivered messages", "includePending"),
    checkbox("Close the tenant: refuse its later messages", "close"),
  ];
  const choosing = form("Purge", look, inputs, submit("Preview"));
  // A preview must never stand beside a selector that it was not made for.
  choosing.addEventListener("input", () => {
    edits++;
    fill(result);
  });
  await listClosed();
  return [card("What to erase", muted("All that you fill in must match"), choosing), result, closed];
}

/** @param {Api.PurgeResult} result */
const erased = ({ places }) => sum(places.map((place) => place.erased));

/** A result's deleted, unlike a receipt's, includes what tables and erasers erased. @param {Api.PurgeResult} result */
const amount = (result) => erasures({ ...result, deleted: result.deleted - erasedIn(result.places, "table", "eraser") });

/** @param {Request} request @param {Api.PurgeResult} preview @param {Show} show */
function previewCard(request, preview, show) {
  const found = erased(preview) > 0;
  const detail = preview.unsearched
    ? "Not every place could be searched: see below."
    : "No place has anything that matches all that you filled in.";
  const go = button(found ? "Purge…" : "Purge anyway, for a receipt…", () => confirmPurge(request, preview, show), {
    class: found && "danger",
  });
  return card(
    "Preview",
    h("code", {}, describeSelector(request)),
    !preview.matched && empty("Nothing was found", detail),
    findings(preview),
    h("footer", { class: "row" }, muted("This preview deleted nothing."), go),
  );
}

/** @param {Request} request @param {Api.PurgeResult} preview @param {Show} show */
function confirmPurge(request, preview, show) {
  const question = {
    title: `Purge ${amount(preview)}?`,
    detail: `This erases all that matches ${describeSelector(request)}, in every place, with whatever has arrived since the preview${request.close ? ", and closes the tenant" : ""}. It cannot be undone.`,
    verb: "Purge",
    danger: true,
    inputs: [
      reasonInput(),
      input("Type “purge” to confirm", "confirm", { required: true, pattern: "\\s*[Pp]urge\\s*" }),
    ],
  };
  ask(question, async ({ reason }) => {
    const toReceipts = pageLink("receipts", "Its receipt comes on the Receipts page.");
    show(notice("info", "The purge has been asked for.", toReceipts));
    try {
      show(outcomeCard(await api.purge({ ...request, reason, yes: true })));
    } catch (error) {
      if (!isUnanswered(error)) {
        show(notice("warn", "The purge did not finish.", "Preview it again to see what is left."));
        throw error;
      }
      show(
        notice("warn", "The answer was lost, so the purge may be running or done.", [
          "One that has begun runs to its end. ",
          toReceipts,
        ]),
      );
    }
    if (!location.hash.startsWith("#/purge")) toast("See the Receipts page for the outcome of the purge.", "info");
  });
}

/** @param {Api.PurgeResult} result */
function outcomeCard(result) {
  const { complete, receiptId, archivesRewritten } = result;
  const rewrote = archivesRewritten ? `, and rewrote ${count(archivesRewritten, "archive")}` : "";
  return card(
    complete ? "Purged" : "Purged in part",
    receiptId !== undefined && [pageLink("receipts", "All receipts"), downloadButton(receiptId)],
    notice(
      complete ? "good" : "warn",
      `Erased ${amount(result)}${rewrote}.`,
      !complete && "Something was left. Deal with each cause below, then run the same purge again.",
    ),
    result.closed && notice("info", "The tenant is closed: its later messages are refused."),
    findings(result),
  );
}

/** @param {Api.PurgeResult} result */
function findings(result) {
  const { preview, places, groups, held, holds, pending, failed, untied, erasurePending, gaps } = result;
  const release = holds.length > 0 && [
    "Release ",
    pageLink("holds", holds.map((id) => `hold ${id}`).join(" and ")),
    " first.",
  ];
  return [
    held > 0 && notice("warn", `Kept by a hold: ${count(held, "item")}`, release),
    pending > 0 &&
      notice(
        "warn",
        `Not yet delivered: ${count(pending, "item")}`,
        "Tick “Include undelivered messages” to erase such messages too.",
      ),
    failed > 0 && notice("bad", `Could not be deleted: ${count(failed, "item")}`, "The engine's log has the cause."),
    untied > 0 &&
      notice(
        "info",
        `Tied to nobody: ${count(untied, "item")}`,
        "They lack the tenant or field that you filled in, so they are left.",
      ),
    erasurePending && notice("warn", "A replica is down, and still has its copy"),
    ...unsearched(gaps),
    placeTable(places, preview ? "To erase" : "Erased"),
    groups.length > 0 &&
      table(groups, [
        ["Channel", (g) => g.channel, "tight"],
        ["Tenant", (g) => visible(g.tenant) || muted("none")],
        ["Messages or rows", (g) => tally(g.deleted), "number"],
        ["In archives", (g) => tally(g.archived), "number"],
        ["Files", (g) => tally(g.files), "number"],
        ["Held", (g) => tally(g.held), "number"],
        ["Pending", (g) => tally(g.pending), "number"],
      ]),
    outOfReach(result),
  ];
}
