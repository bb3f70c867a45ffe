// The parts of the admin API's JSON that the console reads. Times are RFC 3339 text.
declare namespace Api {
  type Role = "viewer" | "writer" | "operator" | "auditor" | "admin";
  type Params = Record<string, string | number | boolean | string[] | number[] | undefined>;
  type Counts = Record<"pending" | "failed" | "delivered" | "filtered" | "cleared" | "stored", number>;
  interface Caller {
    actor: string;
    role: Role;
    channels: string[];
    tenants: string[];
  }

  interface Status {
    standby?: boolean;
    version: string;
    now: string;
    started?: string;
    channels: Channel[];
    alarms: { code: string; message: string; channel?: string; hint?: string; since?: string }[];
    forwarders: { name: string; lag: number; code?: string }[];
    retention: { lastSweep?: string; lastGoodSweep?: string; nextSweep?: string; oldestOverdue?: string };
    holds: number;
    audit: number;
    disk: { used: number; free: number };
  }
  interface Channel {
    name: string;
    state: string;
    format?: string;
    source?: string;
    index: string[];
    counts: Counts;
    totals: { received: number; delivered: number };
    destinations: { name: string; backlog: number; oldestPending?: string; code?: string; blocked?: boolean }[];
  }

  interface Message {
    id: number;
    channel: string;
    format: string;
    status: string;
    received: string;
    lastActive: string;
    size: number;
    generation: number;
    duplicate: boolean;
    contentDropped: boolean;
    held: boolean;
    code?: string;
    duplicateOf?: number;
    supersedes?: number;
    superseded?: boolean;
    contentDroppedAt?: string;
    restored?: string;
  }
  interface Gap {
    channel: string;
    file?: string;
    count: number;
    cause: string;
  }
  interface Messages {
    messages: Message[];
    next: number | null;
    unsearched?: Gap[];
  }
  interface Delivery {
    destination: string;
    generation: number;
    status: string;
    attempts: number;
    lastAttempt?: string;
    code?: string;
    error?: string;
  }
  interface Content {
    body: string;
    meta: Record<string, unknown>;
    outputs: string[];
    error?: string;
    tenant?: string;
  }
  interface Shown {
    message: Message;
    deliveries: Delivery[];
    holds: number[];
    hash?: string;
    content?: Content;
    expiry: { content?: string; row?: string; kept?: string; overdue: boolean };
  }
  interface Acted {
    ids: number[];
    refused: { id: number; code: string; message: string }[];
  }

  interface Bucket {
    upTo: string;
    count: number;
  }
  interface ChannelPolicy {
    name: string;
    removed?: boolean;
    summary: string;
    setIn: Record<string, string>;
    storage: string;
    referencedBy?: string[];
    counts: Counts;
    oldest?: string;
    oldestContent?: string;
    overdue: number;
    held: number;
    ages?: Bucket[];
    forecast?: Bucket[];
  }
  interface Policy {
    at: string;
    channels: ChannelPolicy[];
    holds: number;
    interval: string;
    lastSweep?: string;
    lastGoodSweep?: string;
    folders: {
      name: string;
      dir: string;
      after: string;
      setIn: string;
      files: number;
      oldest?: string;
      overdue: number;
    }[];
    archive: { dir: string; keep: string; setIn: string; files: number; oldest?: string } | null;
    audit: { keep: string; setIn: string; entries: number; oldest?: string };
    notReached: string[];
  }
  interface SweepTotals {
    deleted: number;
    contentDropped: number;
    archived: number;
    held: number;
  }
  interface Sweep extends SweepTotals {
    at: string;
    files: number;
    channels: (SweepTotals & { name: string; cause?: string })[];
    folders: { name: string; files: number; held: number; cause?: string }[];
  }

  type Selector = { message?: number; channel?: string; tenant?: string; where?: string[] };
  interface Hold {
    id: number;
    selector: Selector;
    reason: string;
    actor: string;
    placed: string;
  }
  interface Placed extends Hold {
    matched: number;
    gaps: Gap[];
  }
  interface Purge {
    preview: boolean;
    deleted: number;
    held: number;
    pending: number;
    failed: number;
    unsearched: number;
    archivesRewritten: number;
    files: number;
    erasurePending?: boolean;
    gaps: Gap[];
    holds: number[];
    groups: {
      channel: string;
      tenant: string;
      deleted: number;
      held: number;
      pending: number;
      archived: number;
      files: number;
    }[];
    receipt: { id: number; unreachable: string[] } | null;
  }

  interface Entry {
    id: number;
    at: string;
    actor: string;
    action: string;
    outcome: string;
    channel: string | null;
    message: number | null;
    detail: Record<string, string | number | boolean | string[]>;
  }
  interface Entries {
    entries: Entry[];
    next: number | null;
  }
  interface Chain {
    ok: boolean;
    entries: number;
    first?: number;
    head?: { id: number; hash: string };
    fault?: { kind: string; id: number; cause: string };
  }
}
