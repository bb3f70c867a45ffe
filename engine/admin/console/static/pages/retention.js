// What is stored by age, what expires when, and what a sweep would do.
import { api } from "../api.js";
import { bars, legend, topSeries } from "../ui/charts.js";
import { fill, h } from "../ui/dom.js";
import { count, fromNow, number, sum, total } from "../ui/format.js";
import { pageLink } from "../ui/links.js";
import { card, figure, table, tally, time } from "../ui/parts.js";
import { empty, load } from "../ui/states.js";
import { prose } from "../ui/words.js";
import { placeName } from "./places.js";
import { dryRunCard, stoppedNotice, sweepReport, waitingCard } from "./sweeps.js";

export async function retentionPage() {
  const page = h("div", { class: "stack" });
  /** @type {import("./sweeps.js").Swept} */
  const swept = (report) =>
    load(page, async () => [
      card("Sweep", null, sweepReport(report)),
      render(await api.policy({ chart: true }), swept),
    ]);
  fill(page, render(await api.policy({ chart: true }), swept));
  return page;
}

/** @param {Api.PolicyResult} policy @param {import("./sweeps.js").Swept} swept */
function render(policy, swept) {
  const { channels, at, holds, interval, lastGoodSweep } = policy;
  const stored = sum(channels.map((c) => (c.table ? 0 : total(c.counts))));
  const [oldest] = channels.flatMap((c) => (c.table ? [] : (c.oldest ?? []))).sort();
  const overdue = sum([...channels, ...policy.folders].map((place) => place.overdue));
  const largestFirst = channels
    .filter((c) => !c.table && total(c.counts) > 0)
    .sort((a, b) => total(b.counts) - total(a.counts));
  const ages = histogram(largestFirst, "ages");
  const forecast = histogram(largestFirst, "forecast");
  return [
    stoppedNotice(policy),
    waitingCard(policy, swept),
    h(
      "div",
      { class: "figures" },
      figure(
        "Stored",
        pageLink("messages", number(stored)),
        oldest ? `the oldest came ${fromNow(oldest, at)}` : "no messages",
      ),
      figure(
        "Overdue",
        number(overdue),
        `${number(sum(channels.map((c) => c.held)))} kept by a hold`,
        overdue ? "warn" : "",
      ),
      figure("Holds", pageLink("holds", number(holds)), "in force"),
      figure(
        "Sweeps every",
        interval,
        lastGoodSweep ? `the last whole one ran ${fromNow(lastGoodSweep, at)}` : "none has finished yet",
        policy.stopped?.length ? "bad" : "",
      ),
    ),
    card(
      "Ages and expiry",
      stored > 0 && legend(ages.series.map((s) => s.name)),
      stored
        ? h(
            "div",
            { class: "columns body" },
            chart(ages, "Stored, by age", "Received within this time."),
            chart(
              forecast,
              "Expiring, by when",
              "Due within this time. “Kept” has no date, such as while undelivered.",
            ),
          )
        : empty("No messages are stored", "Once some are, this shows how old they are and when they go."),
    ),
    elsewhereCard(policy),
    dryRunCard(swept),
  ];
}

/** The tables and folders, which the charts leave out. @param {Api.PolicyResult} policy */
function elsewhereCard({ channels, folders }) {
  const tables = channels.filter((c) => c.table);
  const places = [
    ...tables.map((c) => ({ ...c, kind: "table", stored: count(total(c.counts), "row"), error: c.table?.error })),
    ...folders.map((f) => ({ ...f, kind: "folder", stored: count(f.files, "file") })),
  ];
  if (!places.length) return null;
  return card(
    "Tables and folders",
    null,
    table(places, [
      ["Place", placeName],
      ["Stored", (p) => (p.error ? ["unknown. ", prose(p.error)] : p.stored), "wide"],
      ["Oldest", (p) => time(p.oldest)],
      ["Overdue", (p) => (p.error ? "unknown" : tally(p.overdue)), "number"],
    ]),
  );
}

/** @type {Record<string, string>} */
const bucketNames = { "365d": "1y", "100y": "later", forever: "kept" };

/** @param {Api.ChannelPolicy[]} channels @param {"ages" | "forecast"} kind */
function histogram(channels, kind) {
  const buckets = channels.find((c) => c[kind])?.[kind] ?? [];
  const labels = buckets.map((b) => bucketNames[b.upTo] ?? b.upTo);
  // No age is in the last bucket.
  if (kind === "ages") labels.splice(-2, 2, "older");
  const series = channels.map((c) => ({ name: c.name, values: labels.map((_, i) => c[kind]?.[i].count ?? 0) }));
  return { labels, series: topSeries(series) };
}

/** @param {ReturnType<typeof histogram>} histogram @param {string} title @param {string} axis */
const chart = ({ labels, series }, title, axis) =>
  h("figure", {}, h("h3", {}, title), bars(title, labels, series), h("figcaption", {}, axis));
