// The retention policy, as a document to print.
import { api } from "../api.js";
import { fill, h } from "../ui/dom.js";
import { form, input, submit } from "../ui/form.js";
import { count, number, periodsInWords, stamp, total, visible } from "../ui/format.js";
import { brand, button, facts, muted, time } from "../ui/parts.js";
import { load, notice } from "../ui/states.js";
import { plain, prose } from "../ui/words.js";
import { stoppedNotice } from "./sweeps.js";

/** @type {Record<string, string>} */
const storageWords = { dropAfterDelivery: "deleted on delivery", none: "never stored" };

/** @type {Record<string, string>} */
const settingWords = {
  retention: "the rule",
  content: "the content's period",
  metadata: "the message's period",
  failed: "the period for failures",
  tenants: "tenants' periods",
  storage: "what is stored",
};

/** @param {string} period */
const kept = (period) => (!period || period === "forever" ? "forever" : `for ${periodsInWords(period)}`);

/** @param {string} kind @param {string} title @param {string} rule @param {import("../ui/dom.js").Child} body */
const section = (kind, title, rule, body) =>
  h(
    "section",
    {},
    h("div", {}, h("small", {}, kind), h("h3", {}, title)),
    h("div", {}, h("p", { class: "rule" }, prose(periodsInWords(rule))), body),
  );

export async function policyPage() {
  const paper = h("div", {}, policyDocument(await api.policy({})));
  /** @param {import("../ui/form.js").Values} values */
  function show({ tenant }) {
    fill(paper);
    return load(paper, async () => policyDocument(await api.policy({ tenant })));
  }
  const choice = form("Whose policy", show, input("Tenant (blank for all)", "tenant"), submit("Show"));
  choice.classList.add("inline");
  return [h("div", { class: "card screen-only" }, choice), paper];
}

/** @param {Api.PolicyResult} policy */
function policyDocument(policy) {
  const { archive, audit, tenant, untied } = policy;
  return h(
    "article",
    { class: "card policy" },
    h(
      "header",
      {},
      h(
        "div",
        {},
        brand(),
        h("h2", {}, tenant ? `Retention policy for ${visible(tenant)}` : "Retention policy"),
        muted(`As of ${stamp(policy.at)}`),
      ),
      button("Print", () => print(), { class: "primary" }),
    ),
    stoppedNotice(policy),
    policy.outOfSight.map(({ file, message }) =>
      notice("warn", `Nothing expires in ${file ?? "a place that is out of sight"}.`, prose(message)),
    ),
    untied && notice("warn", `Not counted here: ${untied.join(", ")}.`, "These cannot tell whose their data is."),
    policy.channels.map((c) => channel(c, archive)),
    policy.folders.map((f) =>
      section(
        "Folder",
        f.name,
        `a file is kept ${kept(f.after)} after its last change`,
        facts({
          "Stored now": f.error ? ["unknown. ", prose(f.error)] : count(f.files, "file"),
          Oldest: time(f.oldest),
          Overdue: number(f.overdue),
          Folder: f.connection ? `${f.dir} on ${f.connection}` : f.dir,
          "Set in": f.setIn,
        }),
      ),
    ),
    archive &&
      section(
        "",
        "Archives",
        `an archive is kept ${kept(archive.keep)}`,
        facts({
          "Stored now": count(archive.files, "archive"),
          Missing: archive.missing ? count(archive.missing, "archive") : null,
          "Not searched": archive.unsearched ? count(archive.unsearched, "archive") : null,
          Oldest: time(archive.oldest),
          Folder: archive.dir,
          "Set in": archive.setIn,
        }),
      ),
    section(
      "",
      "Audit log",
      `an entry is kept ${kept(audit.keep)}`,
      facts({
        "Stored now": count(audit.entries, "entry", "entries"),
        Oldest: time(audit.oldest),
        "Set in": audit.setIn,
      }),
    ),
    section(
      "",
      "Enforcement",
      policy.stopped?.length
        ? `a sweep is due every ${policy.interval}, but is not deleting all that it should: see above`
        : `a sweep runs every ${policy.interval} while the engine runs`,
      facts({
        "Last sweep": time(policy.lastSweep),
        "Last without error": time(policy.lastGoodSweep),
        "Holds in force": number(policy.holds),
      }),
    ),
    section(
      "",
      "Out of reach",
      "Retention does not reach these.",
      h(
        "ul",
        {},
        policy.notReached.map((place) => h("li", {}, prose(place))),
      ),
    ),
  );
}

/** @param {Api.ChannelPolicy} c @param {Api.PolicyResult["archive"]} archive */
function channel(c, archive) {
  const settings = Object.entries(c.setIn).filter(([, place]) => place);
  const tenants = Object.entries(c.rule.tenants ?? {});
  const places = [...new Set(settings.map(([, place]) => place))];
  return section(
    c.table ? "Table" : c.removed ? "Channel, no longer in the project" : "Channel",
    c.name,
    c.summary,
    facts({
      Content: storageWords[c.storage],
      Tenants:
        tenants.length > 0 && tenants.map(([name, period]) => h("div", {}, `${visible(name)}: kept ${kept(period)}`)),
      "Kept longer": c.referencedBy && `while a record of ${c.referencedBy.join(" or ")} refers to it`,
      Afterwards: archive ? `an archive keeps a copy ${kept(archive.keep)}` : "no copy is kept",
      "In all":
        archive &&
        `a copy exists ${kept(c.lifetime)}` +
          (c.rule.field && c.lifetime !== "forever" ? ` after the time in its field ${c.rule.field}` : ""),
      Table: c.table && `${c.table.table} in ${c.table.connection}`,
      "Not in force": c.table?.waiting && "the rule waits for consent, so nothing is deleted",
      "Stored now": c.table?.error
        ? ["unknown. ", prose(c.table.error)]
        : count(total(c.counts), c.table ? "row" : "message"),
      "Past their period, kept by other rows": c.table?.referenced ? count(c.table.referenced, "row") : null,
      "Kept, with no readable time": c.table?.unreadable ? count(c.table.unreadable, "row") : null,
      "In archives": c.archived ? count(c.archived, "message") : null,
      Oldest: time(c.oldest),
      "Oldest content": c.oldestContent !== c.oldest && time(c.oldestContent),
      Overdue: number(c.overdue) + (c.held ? `, of which holds keep ${number(c.held)}` : ""),
      "Set in": places.map((place) =>
        h(
          "div",
          {},
          place === "default" ? "Ebb's defaults" : place,
          " ",
          muted(
            `(${settings
              .filter((s) => s[1] === place)
              .map(([name]) => settingWords[name] ?? plain(name))
              .join(", ")})`,
          ),
        ),
      ),
    }),
  );
}
