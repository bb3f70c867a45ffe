// Every call that the console makes to the admin API.
import { session } from "./session.js";

/** A status that takes longer than this shows as a lost connection. */
const STATUS_TIMEOUT = 10_000;

/** A Problem says what went wrong and how to mend it. */
export class Problem extends Error {
  /** @param {string} message @param {string} [hint] */
  constructor(message, hint = "") {
    super(message);
    this.hint = hint;
  }
}

/** @param {string} path @param {RequestInit} [init] */
async function request(path, init = {}, token = session.token) {
  // A header carries bytes, and the engine compares them with the token's UTF-8.
  const bearer = String.fromCharCode(...new TextEncoder().encode(token));
  const headers = { Authorization: `Bearer ${bearer}`, "Content-Type": "application/json" };
  const response = await fetch(`api/${path}`, { ...init, headers }).catch(() => {
    throw new Problem("the engine does not answer", "check that it is running, and that this machine can reach it");
  });
  if (response.ok) return response;
  if (response.status === 401 && session.token) session.close("the token is no longer accepted");
  const answer = await response.json().catch(() => null);
  throw new Problem(answer?.error?.message ?? `the server answered ${response.status}`, answer?.error?.hint);
}

/**
 * Keeps as text a number that JavaScript would round, such as a long id in a message's fields.
 * @param {string} _key @param {unknown} value @param {{source?: string}} [context]
 */
const exactNumbers = (_key, value, context) =>
  typeof value === "number" && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;

/** @param {Promise<Response>} response */
const json = async (response) => JSON.parse(await (await response).text(), exactNumbers);

/** @param {string} path @param {Api.Params} params */
function get(path, params = {}) {
  const pairs = Object.entries(params).flatMap(([name, value]) => [value ?? []].flat().map((v) => [name, `${v}`]));
  return json(request(`${path}?${new URLSearchParams(pairs)}`));
}

/** @param {string} path @param {Api.Params} body */
const post = (path, body = {}) => json(request(path, { method: "POST", body: JSON.stringify(body) }));

export const api = {
  /** @type {(token: string) => Promise<Api.Caller>} */
  whoami: (token) => json(request("whoami", {}, token)),
  /** The only call that is ever repeated unasked, since it is not audited. @type {() => Promise<Api.Status>} */
  status: () => json(request("status", { signal: AbortSignal.timeout(STATUS_TIMEOUT) })),
  /** @type {(name: string, action: string) => Promise<{state: string}>} */
  control: (name, action) => post(`channels/${encodeURIComponent(name)}/control/${action}`),
  /** @type {(filter: Api.Params) => Promise<Api.Messages>} */
  messages: (filter) => get("messages", filter),
  /** @type {(id: string | number, content?: true) => Promise<Api.Shown>} */
  show: (id, content) => get(`messages/${id}`, { content }),
  /** @type {(id: number) => Promise<Blob>} */
  raw: async (id) => (await request(`messages/${id}/raw`)).blob(),
  /** @type {(id: number, resend: boolean) => Promise<Api.Acted>} */
  replay: (id, resend) => post("messages/replay", { ids: [id], resend }),
  /** @type {(id: number) => Promise<Api.Acted>} */
  clear: (id) => post("messages/clear", { ids: [id] }),
  /** @type {(chart?: true) => Promise<Api.Policy>} */
  policy: (chart) => get("policy", { chart }),
  /** @type {(at?: string) => Promise<Api.Sweep>} */
  dryRun: (at) => post("admin/retention/run", { dryRun: true, at }),
  /** @type {() => Promise<{holds: Api.Hold[]}>} */
  holds: () => get("holds"),
  /** @type {(selector: Api.Selector, reason: string) => Promise<Api.Placed>} */
  addHold: (selector, reason) => post("holds", { ...selector, reason }),
  /** @type {(id: number, reason: string) => Promise<Api.Hold>} */
  releaseHold: (id, reason) => post(`holds/${id}/release`, { reason }),
  /** @type {(purge: Api.Params) => Promise<Api.Purge>} */
  purge: (purge) => post("admin/purge", purge),
  /** @type {(filter: Api.Params) => Promise<Api.Entries>} */
  audit: (filter) => get("audit", filter),
  /** @type {() => Promise<string[]>} */
  auditActions: () => json(fetch("actions.json")),
  /** @type {() => Promise<Api.Chain>} */
  verifyAudit: () => post("audit/verify"),
};
