// The frame around every page: navigation, and which page the address names.
import { auditPage } from "./pages/audit.js";
import { holdsPage } from "./pages/holds.js";
import { messagePage } from "./pages/message.js";
import { messagesPage } from "./pages/messages.js";
import { overviewPage } from "./pages/overview.js";
import { policyPage } from "./pages/policy.js";
import { purgePage } from "./pages/purge.js";
import { retentionPage } from "./pages/retention.js";
import { may, session } from "./session.js";
import { fill, h } from "./ui/dom.js";
import { icon } from "./ui/icons.js";
import { brand, button } from "./ui/parts.js";
import { empty, load, toasts } from "./ui/states.js";

/**
 * @typedef {object} Page
 * @property {import("./ui/icons.js").Icon} name Its place in the address, and its icon.
 * @property {string} title
 * @property {string} lead
 * @property {import("./session.js").Ability} needs
 * @property {(left: AbortSignal) => Promise<import("./ui/dom.js").Child>} render
 */

/** @type {Page[]} */
const pages = [
  {
    name: "overview",
    title: "Overview",
    needs: "status",
    render: overviewPage,
    lead: "What is coming in, what is going out, and what is waiting.",
  },
  {
    name: "messages",
    title: "Messages",
    needs: "search",
    render: messagesPage,
    lead: "Find a message and follow it. Each search is audited.",
  },
  {
    name: "retention",
    title: "Retention",
    needs: "govern",
    render: retentionPage,
    lead: "What is stored, and when it goes.",
  },
  {
    name: "holds",
    title: "Holds",
    needs: "govern",
    render: holdsPage,
    lead: "A hold keeps what it matches, now or later, from every sweep and purge.",
  },
  {
    name: "purge",
    title: "Purge",
    needs: "purge",
    render: purgePage,
    lead: "Erase a person, a tenant or a channel from the store and the archives.",
  },
  {
    name: "policy",
    title: "Policy",
    needs: "govern",
    render: policyPage,
    lead: "How long data is kept: the rules in force, beside what is really stored.",
  },
  {
    name: "audit",
    title: "Audit",
    needs: "govern",
    render: auditPage,
    lead: "Who saw, changed or destroyed what. Entries are chained and signed.",
  },
];

export function startShell() {
  const offered = pages.filter((page) => may(page.needs));
  const links = offered.map((page) => h("a", { href: `#/${page.name}` }, icon(page.name), page.title));
  const main = h("main", { tabindex: -1 });
  let visit = new AbortController();

  function show() {
    visit.abort();
    visit = new AbortController();
    document.querySelector("dialog")?.close();
    const [, name, id = ""] = location.hash.split("/");
    const page = offered.find((p) => p.name === name) ?? offered[0];
    if (!page) return fill(main, nothingOffered());
    links.forEach((link, i) => (link.ariaCurrent = offered[i] === page ? "page" : null));
    const one = page.name === "messages" && /^\d+$/.test(id);
    const title = one ? `Message ${id}` : page.title;
    const body = h("div", { class: "stack" });
    const lead = one ? h("a", { href: "#/messages" }, "← All messages") : page.lead;
    document.title = `${page.title} · Ebb`;
    fill(main, h("header", { class: "page-head" }, h("h1", {}, title), h("p", {}, lead)), body);
    const { signal } = visit;
    load(body, () => (one ? messagePage(id) : page.render(signal)));
  }

  fill(
    document.body,
    button("Skip to the page", () => main.focus(), { class: "skip" }),
    h(
      "div",
      { class: "shell" },
      h("div", { class: "side" }, h("aside", {}, brand(), h("nav", { "aria-label": "Pages" }, links), account())),
      main,
    ),
    toasts,
  );
  addEventListener("hashchange", () => {
    show();
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  });
  show();
}

function account() {
  const { actor, role, channels, tenants } = session.caller;
  const narrowing = [...channels, ...tenants].join(", ");
  return h(
    "div",
    { class: "account" },
    h("div", {}, h("strong", {}, actor), h("small", {}, role, narrowing && ` · only ${narrowing}`)),
    button("Sign out", () => session.close()),
  );
}

const nothingOffered = () =>
  empty(
    "This token has no pages here",
    "It is for the API. Sign in with a viewer's or an operator's token, or with an auditor's that is not narrowed.",
  );
