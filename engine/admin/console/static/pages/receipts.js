// The list of purge receipts.
import { api } from "../api.js";
import { inParts } from "../content/excerpt.js";
import { download, h } from "../ui/dom.js";
import { count, visible } from "../ui/format.js";
import { badge, button, muted, time } from "../ui/parts.js";
import { empty, load, notice } from "../ui/states.js";
import { erasures, placeTable } from "./places.js";

export async function receiptsPage() {
  const list = h("div", { class: "stack" });
  /** @returns {Promise<void>} */
  const refresh = () => load(list, async () => receiptList(await api.receipts(), refresh));
  await refresh();
  return list;
}

/** @param {Api.ReceiptsResult} result @param {() => Promise<void>} refresh */
function receiptList({ receipts, unfinished, lost }, refresh) {
  const cards = h("div", { class: "stack close" });
  return [
    h("div", { class: "row spread" }, muted(count(receipts.length, "receipt")), button("Refresh", refresh)),
    unfinished > 0 &&
      notice(
        "warn",
        `${count(unfinished, "purge has", "purges have")} yet to reach every place.`,
        "Each sweep goes on with them, and a receipt follows.",
      ),
    ...(lost ?? []).map(({ message }) => notice("warn", "Some receipts are not listed.", message)),
    !receipts.length &&
      h("div", { class: "card" }, empty("No receipts yet", "Each purge leaves one here.", null, "receipts")),
    cards,
    inParts(cards, receiptCards(receipts), 50),
  ];
}

/** @param {Api.ReceiptSummary[]} receipts */
function* receiptCards(receipts) {
  for (const receipt of receipts) yield receiptCard(receipt, receipt === receipts[0]);
}

/** @param {Api.ReceiptSummary} receipt @param {boolean} open */
function receiptCard(receipt, open) {
  const { id, at, complete, actor, reason, places } = receipt;
  const summary = h(
    "summary",
    {},
    h("strong", {}, `Receipt ${id}`),
    badge(complete ? "complete" : "incomplete"),
    time(at),
    muted(`${erasures(receipt)} · ${count(places.length, "place")} · by ${actor} · ${visible(reason)}`),
  );
  return h(
    "details",
    { class: "card receipt", open },
    summary,
    placeTable(places, "Erased"),
    h("footer", { class: "row" }, muted("Each download is audited."), downloadButton(id)),
  );
}

/** @param {number} id */
export const downloadButton = (id) =>
  button(`Download receipt ${id}`, async () => {
    const receipt = JSON.stringify(await api.receipt({ id }), null, 2);
    download(`purge-receipt-${id}.json`, new Blob([receipt, "\n"], { type: "application/json" }));
  });
