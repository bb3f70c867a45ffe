// Lists, places and releases holds.
import { api, backgroundApi } from "../api.js";
import { heartbeat } from "../heartbeat.js";
import { may } from "../session.js";
import { ask } from "../ui/dialog.js";
import { fill, h, patch } from "../ui/dom.js";
import { describeSelector, readSelector, selectorInputs } from "../ui/filters.js";
import { form, reasonInput, submit } from "../ui/form.js";
import { count, number, visible } from "../ui/format.js";
import { button, card, muted, table, time, unsearched } from "../ui/parts.js";
import { empty, notice, toast } from "../ui/states.js";

const REFRESH_EVERY = 2000;

/** @param {AbortSignal} left */
export async function holdsPage(left) {
  const inputs = [await selectorInputs(), reasonInput()];
  const list = h("div");
  const outcome = h("div");
  /** The hold that outcome speaks of. */
  let placed = 0;

  /** Others place and release holds too. Listing them is not audited, so the list is kept current. */
  async function refresh(source = api) {
    const shownFor = placed;
    const { holds, byTags = [] } = await source.holds();
    const none = holds.length + byTags.length === 0;
    patch(
      list,
      h(
        "div",
        { class: "stack" },
        none && empty("No holds are in force", "Everything goes on its schedule.", null, "holds"),
        byTags.map(knownByTags),
        holds.length > 0 && holdTable(holds, releaseButton),
      ),
    );
    if (shownFor === placed && !holds.some((hold) => hold.id === placed)) fill(outcome);
  }
  // The shell says so when the engine does not answer.
  const timer = setInterval(
    () => document.hidden || heartbeat.error || refresh(backgroundApi).catch(() => {}),
    REFRESH_EVERY,
  );
  left.addEventListener("abort", () => clearInterval(timer));
  if (left.aborted) clearInterval(timer);

  /** @param {import("../ui/form.js").Values} values */
  async function place(values) {
    fill(outcome);
    const hold = await api.addHold({ ...readSelector(values), reason: values.reason ?? "" });
    placing.reset();
    placed = hold.id;
    fill(outcome, coverage(hold));
    await refresh();
  }

  /** @param {number} id */
  function knownByTags(id) {
    return notice("warn", `Hold ${id} is in force, but a restore knows it only by its tags.`, [
      "Place it again, or release it. ",
      releaseButton(id, "what its entry in the audit log names"),
    ]);
  }

  /** @param {number} id @param {string} covered */
  function releaseButton(id, covered) {
    return may("releaseHold") && button("Release", () => release(id, covered), { "aria-label": `Release hold ${id}` });
  }

  /** @param {number} id @param {string} covered */
  function release(id, covered) {
    const detail = `It covers ${covered}. What is past its period, and under no other hold, goes at the next sweep.`;
    ask(
      { title: `Release hold ${id}?`, detail, verb: "Release", danger: true, inputs: reasonInput() },
      async ({ reason = "" }) => {
        await api.releaseHold({ id, reason });
        toast(`Released hold ${id}.`);
        await refresh();
      },
    );
  }

  const placing = form("Place a hold", place, inputs, submit("Place hold"));
  await refresh();
  return [
    card("In force", null, list),
    may("addHold") && card("Place a hold", muted("All that you fill in must match"), placing, outcome),
  ];
}

/** @param {Api.HoldResult} hold */
function coverage({ id, matched, rows = 0, archived, coversNothing, untied, noContent, gaps }) {
  const inArchives = archived ? `, ${number(archived)} in archives,` : ",";
  return [
    coversNothing
      ? notice(
          "warn",
          `Hold ${id} is in force, but covers nothing yet.`,
          "Check what you filled in. It keeps any message that matches later.",
        )
      : notice(
          "good",
          `Hold ${id} is in force.`,
          `It covers ${count(matched - rows, "message")}${rows ? ` and ${count(rows, "row")}` : ""} now${inArchives} and any that match later.`,
        ),
    noContent && notice("warn", `No content is stored in ${noContent.join(", ")}.`, "There the hold keeps only rows."),
    untied > 0 &&
      notice(
        "warn",
        `Tied to nobody: ${count(untied, "message")}`,
        "They have no tenant, or no content left to match by, so the hold does not keep them.",
      ),
    ...unsearched(gaps),
  ];
}

/** @param {Api.Hold[]} holds @param {(id: number, covered: string) => import("../ui/dom.js").Child} releaseButton */
function holdTable(holds, releaseButton) {
  return table(holds, [
    ["Hold", (hold) => h("strong", {}, hold.id)],
    ["Covers", (hold) => h("code", {}, describeSelector(hold.selector)), "wide"],
    ["Reason", (hold) => visible(hold.reason), "wide"],
    ["Placed", (hold) => [time(hold.placed), h("small", {}, `by ${hold.actor}`)]],
    ["Action", (hold) => releaseButton(hold.id, describeSelector(hold.selector)), "end"],
  ]);
}
