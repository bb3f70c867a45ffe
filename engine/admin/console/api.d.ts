// Code generated from engine/admin/routes.go by go generate. DO NOT EDIT.
declare namespace Api {
  interface Calls {
    addHold(request: {
      channel?: string;
      message?: number;
      reason: string;
      tenant?: string;
      where?: string[];
    }): Promise<HoldResult>;
    archives(request: {
      channel?: string;
      file?: string[];
    }): Promise<ArchivesResult>;
    audit(request: {
      action?: string;
      actor?: string;
      before?: number;
      channel?: string;
      kept?: boolean;
      limit?: number;
      message?: number;
      since?: string;
      tenant?: string;
      until?: string;
      where?: string[];
    }): Promise<AuditResult>;
    auditKey(): Promise<AuditKeyResult>;
    backup(): Promise<Blob>;
    catArchive(request: {
      file: string;
    }): Promise<Blob>;
    channel(request: {
      action: string;
      channel: string;
      destination?: string;
    }): Promise<ChannelResult>;
    check(): Promise<CheckResult>;
    clear(request: {
      channel?: string;
      destination?: string;
      ids?: number[];
      since?: string;
      status?: string;
      tenant?: string;
      text?: string;
      until?: string;
      where?: string[];
      yes?: boolean;
    }): Promise<ActionResult>;
    closedTenants(): Promise<ClosedTenantsResult>;
    deleteRecord(request: {
      channel: string;
      key: string;
      tenant?: string;
    }): Promise<ActionResult>;
    export(request: {
      channel?: string;
      message?: number;
      reason: string;
      tenant?: string;
      where?: string[];
    }): Promise<Blob>;
    exportAudit(request: {
      after?: number;
    }): Promise<Blob>;
    finishSignIn(request: {
      attempt: string;
      code: string;
      redirect: string;
      state: string;
    }): Promise<FinishSignInResult>;
    forgetArchive(request: {
      file?: string[];
      missing?: boolean;
      reason: string;
    }): Promise<ForgetResult>;
    holds(): Promise<HoldsResult>;
    messages(request: {
      before?: number;
      channel?: string;
      count?: boolean;
      destination?: string;
      fields?: string[];
      header?: boolean;
      limit?: number;
      since?: string;
      status?: string;
      tenant?: string;
      text?: string;
      until?: string;
      where?: string[];
    }): Promise<MessagesResult>;
    migrate(request: {
      dryRun?: boolean;
    }): Promise<MigrateResult>;
    policy(request: {
      chart?: boolean;
      tenant?: string;
    }): Promise<PolicyResult>;
    purge(request: {
      channel?: string;
      close?: boolean;
      includePending?: boolean;
      message?: number;
      reason?: string;
      tenant?: string;
      where?: string[];
      yes?: boolean;
    }): Promise<PurgeResult>;
    raw(request: {
      destination?: string;
      id: number;
    }): Promise<Blob>;
    rebuild(): Promise<RebuildResult>;
    receipt(request: {
      id: number;
    }): Promise<AuditReceipt>;
    receipts(): Promise<ReceiptsResult>;
    records(request: {
      before?: number;
      channel: string;
      limit?: number;
      tenant?: string;
      where?: string[];
    }): Promise<RecordsResult>;
    rekey(): Promise<RekeyResult>;
    releaseHold(request: {
      id: number;
      reason: string;
    }): Promise<Hold>;
    reloadChanged(): Promise<ReloadResult>;
    reopenTenant(request: {
      reason?: string;
      tenant: string;
    }): Promise<ClosedTenant>;
    replay(request: {
      channel?: string;
      destination?: string;
      edited?: string;
      editedBase64?: string;
      ids?: number[];
      reason?: string;
      resend?: boolean;
      since?: string;
      status?: string;
      tenant?: string;
      text?: string;
      until?: string;
      where?: string[];
      yes?: boolean;
    }): Promise<ActionResult>;
    restoreArchive(request: {
      file: string;
    }): Promise<ArchiveRestoreResult>;
    retention(request: {
      accept?: boolean;
      at?: string;
      channel?: string;
      dryRun?: boolean;
    }): Promise<RetentionReport>;
    show(request: {
      content?: boolean;
      id: number;
    }): Promise<ShowResult>;
    signInOptions(): Promise<SignInOptions>;
    signOut(): Promise<None>;
    startSignIn(request: {
      redirect: string;
    }): Promise<StartSignInResult>;
    stats(request: {
      by?: string;
      channel?: string;
      since?: string;
      until?: string;
    }): Promise<StatsResult>;
    status(): Promise<StatusResult>;
    verify(request: {
      channel?: string;
      ids?: number[];
      limit?: number;
      since?: string;
      status?: string;
      tenant?: string;
      text?: string;
      until?: string;
      where?: string[];
    }): Promise<VerifyResult>;
    verifyArchives(request: {
      channel?: string;
      file?: string[];
    }): Promise<ArchivesResult>;
    verifyAudit(): Promise<AuditVerifyResult>;
    whoami(): Promise<Identity>;
  }

  interface ActionResult {
    destinations: DestinationCount[];
    failed?: Fault[];
    ids: number[];
    preview?: boolean;
    refused: Fault[];
  }

  interface Alarm {
    channel?: string;
    code: string;
    destination?: string;
    hint?: string;
    message: string;
    since?: string;
  }

  interface Answer {
    body: string;
    headers?: { [key: string]: string[] };
    status?: number;
  }

  interface ArchiveInfo {
    channel: string;
    count: number;
    created?: string;
    file: string;
    keyId: string;
    size: number;
    step: string;
  }

  interface ArchivePolicy {
    dir: string;
    files: number;
    keep: string;
    missing: number;
    oldest?: string;
    setIn: string;
    unsearched?: number;
  }

  interface ArchiveRestoreResult {
    ids: number[];
    present: number;
    purged: number;
    restored: number;
  }

  interface ArchivesResult {
    archives: ArchiveInfo[];
    problems: Problem[];
  }

  interface AuditBackups {
    count: number;
    first: string;
    keyId: string;
    last: string;
  }

  interface AuditEntry {
    action: string;
    actor: string;
    at: string;
    channel: string | null;
    detail: { [key: string]: unknown };
    hash: string;
    id: number;
    message: number | null;
    outcome: string;
    prev: string;
    sig: string;
  }

  interface AuditFault {
    cause: string;
    id: number;
    kind: string;
    line: number;
  }

  interface AuditHead {
    hash: string;
    id: number;
  }

  interface AuditHeld {
    count: number;
    holds: number[];
    ids: string;
  }

  interface AuditKeyResult {
    key: string;
  }

  interface AuditMessages {
    count: number;
    ids: string;
  }

  interface AuditPlace {
    children?: number;
    erased: number;
    failed?: number;
    files?: number;
    held: number;
    kind: string;
    name: string;
    notes?: string[];
    pending?: number;
    unsearched: number;
    untied?: number;
  }

  interface AuditPolicy {
    entries: number;
    keep: string;
    oldest?: string;
    setIn: string;
  }

  interface AuditProof {
    commitment: string;
    key: string;
  }

  interface AuditReceipt {
    actor: string;
    archivesRewritten: number;
    at: string;
    backups?: AuditBackups[];
    complete?: boolean;
    deleted: AuditMessages;
    erasurePending: boolean;
    failed: number;
    files: number;
    forgotten?: string[];
    format: string;
    held: AuditHeld;
    id: number;
    key: string;
    matched?: boolean;
    pending: number;
    places?: AuditPlace[];
    proof?: AuditProof;
    reason: string;
    selector: AuditSelector;
    sig?: string;
    unreachable: string[];
    unsearched: number;
    version: number;
  }

  interface AuditResult {
    entries: AuditEntry[];
    next: number | null;
    traced?: Traced;
  }

  interface AuditSelector {
    channel?: string;
    message?: number;
    tags?: string[];
  }

  interface AuditVerifyResult {
    entries: number;
    exportedFiles?: number;
    fault?: AuditFault;
    first?: number;
    head?: AuditHead;
    ok: boolean;
    receipt?: AuditReceipt;
    repeats?: number;
    subjectProved?: boolean;
  }

  interface Bucket {
    count: number;
    upTo: string;
  }

  interface ChannelPolicy {
    ages?: Bucket[];
    archived?: number;
    counts: Counts;
    forecast?: Bucket[];
    held: number;
    lifetime: string;
    name: string;
    oldest?: string;
    oldestContent?: string;
    oldestOverdue?: string;
    overdue: number;
    referencedBy?: string[];
    removed?: boolean;
    rule: RetentionRule;
    setIn: { [key: string]: string };
    storage: string;
    summary: string;
    table?: TablePolicy;
  }

  interface ChannelResult {
    destination?: string;
    held?: string;
    name: string;
    previous: string;
    state: string;
  }

  interface ChannelStatus {
    changed: boolean;
    connections?: number;
    counts: Counts;
    destinations: DestinationStatus[];
    format?: string;
    index: string[];
    lastReceived?: string;
    name: string;
    source?: string;
    state: string;
    totals: Totals;
  }

  interface CheckResult {
    archives: number;
    commits: number;
    entries: number;
    messages: number;
    ok: boolean;
    problems: Problem[];
  }

  interface ClosedTenant {
    actor: string;
    closed: string;
    refused: number;
    tag: string;
  }

  interface ClosedTenantsResult {
    tenants: ClosedTenant[];
  }

  interface Content {
    body: string;
    error?: string;
    lookups?: Lookup[];
    meta: { [key: string]: unknown };
    outputs: string[];
    reply?: string;
    source?: string;
    tenant?: string;
  }

  interface Counts {
    cleared: number;
    delivered: number;
    failed: number;
    filtered: number;
    partlyFailed?: number;
    pending: number;
    stored: number;
  }

  interface Delivery {
    answer?: Answer;
    attempts: number;
    child?: number;
    code?: string;
    destination: string;
    edited?: boolean;
    error?: string;
    generation: number;
    lastAttempt?: string;
    output?: string;
    position?: number;
    rejects?: number;
    replaced?: boolean;
    status: string;
  }

  interface DestinationCount {
    channel: string;
    count: number;
    name: string;
  }

  interface DestinationStatus {
    attempts?: number;
    backlog: number;
    blocked?: boolean;
    code?: string;
    delivered: number;
    failed: number;
    head?: number;
    kind?: string;
    name: string;
    nextAttempt?: string;
    oldestPending?: string;
    paused: boolean;
    rejects?: number;
    where?: string;
  }

  interface Difference {
    channel: string;
    diff?: string;
    id: number;
    summary: string;
  }

  interface Disk {
    free: number;
    reserve: number;
    used: number;
  }

  interface Expiry {
    content?: string;
    kept?: string;
    overdue: boolean;
    row?: string;
  }

  interface Fault {
    code: string;
    id: number;
    message: string;
  }

  interface FinishSignInResult {
    token: string;
  }

  interface FolderPolicy {
    after: string;
    connection?: string;
    dir: string;
    error?: string;
    files: number;
    name: string;
    oldest?: string;
    overdue: number;
    setIn: string;
  }

  interface ForgetResult {
    forgotten: string[];
  }

  interface ForwarderStatus {
    code?: string;
    cursor: number;
    failingSince?: string;
    lag: number;
    name: string;
  }

  interface Hold {
    actor: string;
    id: number;
    placed: string;
    reason: string;
    released?: string;
    selector: Selector;
  }

  interface HoldResult {
    actor: string;
    archived: number;
    archivedRows?: number;
    coversNothing?: boolean;
    folders?: string[];
    gaps: Unsearched[];
    id: number;
    matched: number;
    noContent?: string[];
    placed: string;
    reason: string;
    released?: string;
    rows?: number;
    selector: Selector;
    unsearched: number;
    untied: number;
  }

  interface HoldsResult {
    byTags?: number[];
    holds: Hold[];
  }

  interface Identity {
    actor: string;
    channels: string[];
    local: boolean;
    operations: string[];
    role: string;
    tenants: string[];
  }

  interface Lookup {
    all?: boolean;
    answer: unknown;
    args: unknown;
    name: string;
  }

  interface LostReceipts {
    from: string;
    ids?: number[];
    incomplete?: number[];
    message: string;
    to: string;
    unsure?: number[];
  }

  interface Message {
    channel: string;
    code?: string;
    contentDropped: boolean;
    contentDroppedAt?: string;
    duplicate: boolean;
    duplicateOf?: number;
    failedAt?: string[];
    fields?: { [key: string]: string };
    format: string;
    generation: number;
    held: boolean;
    id: number;
    lastActive: string;
    parent?: number;
    received: string;
    restored?: string;
    size: number;
    status: string;
    superseded?: boolean;
    supersedes?: number;
  }

  interface MessagesResult {
    columns?: string[];
    count?: number;
    messages: Message[];
    next: number | null;
    unsearched?: Unsearched[];
  }

  interface MigrateResult {
    dryRun: boolean;
    from: number;
    steps: string[];
    to: number;
  }

  interface None {
  }

  interface PolicyResult {
    archive: ArchivePolicy | null;
    at: string;
    audit: AuditPolicy;
    channels: ChannelPolicy[];
    folders: FolderPolicy[];
    heldRecords: number;
    holds: number;
    interval: string;
    lastGoodSweep?: string;
    lastSweep?: string;
    notReached: string[];
    outOfSight: Problem[];
    stopped?: Alarm[];
    tenant?: string;
    untied?: string[];
    waiting?: RetentionChange[];
  }

  interface Problem {
    code: string;
    file?: string;
    hint?: string;
    message: string;
    part: string;
  }

  interface PurgeGroup {
    archived: number;
    channel: string;
    deleted: number;
    files: number;
    held: number;
    pending: number;
    tenant: string;
  }

  interface PurgeResult {
    archivedRows?: number;
    archivesRewritten: number;
    backups: AuditBackups[];
    closed?: boolean;
    complete: boolean;
    deleted: number;
    erasurePending?: boolean;
    failed: number;
    files: number;
    forgotten: string[];
    gaps: Unsearched[];
    groups: PurgeGroup[];
    held: number;
    holds: number[];
    matched: boolean;
    pending: number;
    places: AuditPlace[];
    preview: boolean;
    receipt: AuditReceipt | null;
    receiptId?: number;
    unfinished?: boolean;
    unsearched: number;
    untied: number;
  }

  interface RebuildResult {
    commits: number;
    messages: number;
  }

  interface ReceiptSummary {
    actor: string;
    archivedRows?: number;
    at: string;
    complete: boolean;
    deleted: number;
    id: number;
    places: AuditPlace[];
    reason: string;
  }

  interface ReceiptsResult {
    lost?: LostReceipts[];
    receipts: ReceiptSummary[];
    unfinished: number;
  }

  interface Record {
    id: number;
    key: string;
    record: unknown;
  }

  interface RecordsResult {
    next: number | null;
    records: Record[];
  }

  interface RekeyResult {
    archives: number;
    current: string;
    keyFiles: number;
    problems: Problem[];
    unneeded: string[];
  }

  interface ReloadRefusal {
    code: string;
    message: string;
    name: string;
  }

  interface ReloadResult {
    channels: ChannelResult[];
    refused: ReloadRefusal[];
  }

  interface RetentionChange {
    change: string;
    code: string;
    hold?: number;
    name?: string;
    stops?: boolean;
  }

  interface RetentionChannelReport {
    archived: number;
    archives: number;
    cause?: string;
    clocks: { [key: string]: RetentionClockReport };
    contentDropped: number;
    deleted: number;
    deliveries: number;
    failed: number;
    field?: string;
    held: number;
    name: string;
    skipped?: string;
    table?: RetentionTableReport;
    tenants?: number;
    unaudited: number;
  }

  interface RetentionClockReport {
    before?: string;
    deliveries: number;
    held: number;
    messages: number;
  }

  interface RetentionFolderReport {
    before?: string;
    bytes: number;
    cause?: string;
    failed: number;
    files: number;
    held: number;
    name: string;
    shortened?: number;
    skipped?: string;
  }

  interface RetentionReport {
    accepted?: RetentionChange[];
    archived: number;
    archives: number;
    archivesExpired?: number;
    at: string;
    auditPruned?: number;
    channels: RetentionChannelReport[];
    contentDropped: number;
    deleted: number;
    deliveries: number;
    dryRun: boolean;
    erasurePending?: boolean;
    failed: number;
    files: number;
    folders: RetentionFolderReport[];
    held: number;
    unaudited: number;
    unfinished?: RetentionTask[];
    waiting?: RetentionChange[];
  }

  interface RetentionRule {
    after?: string;
    block?: boolean;
    content?: string;
    failed?: string;
    field?: string;
    hold?: string;
    keepsEmptied?: boolean;
    metadata?: string;
    tenants?: { [key: string]: string };
  }

  interface RetentionStatus {
    lastGoodSweep?: string;
    lastSweep?: string;
    nextSweep?: string;
    oldestOverdue?: string;
    stopped?: Alarm[];
  }

  interface RetentionTableReport {
    busy: number;
    children: number;
    files: number;
    referenced: number;
    unreadable: number;
    waiting?: boolean;
  }

  interface RetentionTask {
    cause?: string;
    name: string;
    skipped?: string;
  }

  interface Selector {
    channel?: string;
    message?: number;
    tenant?: string;
    where?: string[];
  }

  interface ShowResult {
    content?: Content;
    deliveries: Delivery[];
    expiry: Expiry;
    hash?: string;
    holds: number[];
    message: Message;
  }

  interface SignInOptions {
    provider?: string;
  }

  interface StartSignInResult {
    attempt: string;
    url: string;
  }

  interface StatsResult {
    rows: StatsRow[];
  }

  interface StatsRow {
    channel: string;
    delivered: number;
    destination: string;
    failed: number;
    filtered: number;
    period: string;
    received: number;
  }

  interface StatusResult {
    alarms: Alarm[];
    audit: number;
    channels: ChannelStatus[];
    disk: Disk;
    forwarders: ForwarderStatus[];
    holds: number;
    now: string;
    retention: RetentionStatus;
    running: boolean;
    standby?: boolean;
    started?: string;
    tables?: TableStatus[];
    version: string;
  }

  interface TablePolicy {
    connection: string;
    error?: string;
    referenced: number;
    table: string;
    unreadable: number;
    waiting: boolean;
  }

  interface TableStatus {
    deleted: number;
    name: string;
  }

  interface Totals {
    deleted: number;
    delivered: number;
    failed: number;
    received: number;
  }

  interface Traced {
    named: number;
    stored?: number;
  }

  interface Unsearched {
    cause: string;
    channel: string;
    count: number;
    file?: string;
    ids?: string;
    kind?: string;
  }

  interface VerifyResult {
    checked: number;
    differences: Difference[];
    different: number;
    same: number;
    skipped: number;
  }
}
