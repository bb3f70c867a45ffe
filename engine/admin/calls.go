package admin

import (
	"context"
	"io"
)

// Status gives the engine at a glance.
func (c *Client) Status(ctx context.Context) (StatusResult, error) {
	return statusOp.call(ctx, c, None{})
}

// Channel pauses, resumes, stops, halts or reloads a channel.
func (c *Client) Channel(ctx context.Context, r ChannelRequest) (ChannelResult, error) {
	return channelOp.call(ctx, c, r)
}

// Send stores the messages in r.Body.
func (c *Client) Send(ctx context.Context, r SendRequest) (SendResult, error) {
	return sendOp.call(ctx, c, r)
}

// Messages lists or counts messages.
func (c *Client) Messages(ctx context.Context, r MessagesRequest) (MessagesResult, error) {
	return messagesOp.call(ctx, c, r)
}

// Show gives one message.
func (c *Client) Show(ctx context.Context, r ShowRequest) (ShowResult, error) {
	return showOp.call(ctx, c, r)
}

// Raw writes the exact bytes of a message to w.
func (c *Client) Raw(ctx context.Context, r RawRequest, w io.Writer) error {
	return download(ctx, c, rawOp, r, w)
}

// Replay replays or resends messages.
func (c *Client) Replay(ctx context.Context, r ReplayRequest) (ActionResult, error) {
	return replayOp.call(ctx, c, r)
}

// Clear gives up on failed or pending messages.
func (c *Client) Clear(ctx context.Context, r ClearRequest) (ActionResult, error) {
	return clearOp.call(ctx, c, r)
}

// Verify runs stored messages through today's transform.
func (c *Client) Verify(ctx context.Context, r VerifyRequest) (VerifyResult, error) {
	return verifyOp.call(ctx, c, r)
}

// Retention runs a sweep or a dry run.
func (c *Client) Retention(ctx context.Context, r RetentionRequest) (RetentionResult, error) {
	return retentionOp.call(ctx, c, r)
}

// Policy gives the rules in force and what is really held.
func (c *Client) Policy(ctx context.Context, r PolicyRequest) (PolicyResult, error) {
	return policyOp.call(ctx, c, r)
}

// AddHold places a hold.
func (c *Client) AddHold(ctx context.Context, r HoldRequest) (HoldResult, error) {
	return addHoldOp.call(ctx, c, r)
}

// Holds lists the holds in force.
func (c *Client) Holds(ctx context.Context) (HoldsResult, error) {
	return holdsOp.call(ctx, c, None{})
}

// ReleaseHold ends a hold.
func (c *Client) ReleaseHold(ctx context.Context, r ReleaseRequest) (Hold, error) {
	return releaseHoldOp.call(ctx, c, r)
}

// Purge previews or runs a purge.
func (c *Client) Purge(ctx context.Context, r PurgeRequest) (PurgeResult, error) {
	return purgeOp.call(ctx, c, r)
}

// Archives lists archives.
func (c *Client) Archives(ctx context.Context, r ArchivesRequest) (ArchivesResult, error) {
	return archivesOp.call(ctx, c, r)
}

// VerifyArchives reads archives through.
func (c *Client) VerifyArchives(ctx context.Context, r ArchivesRequest) (ArchivesResult, error) {
	return verifyArchivesOp.call(ctx, c, r)
}

// CatArchive writes an archive's NDJSON to w.
func (c *Client) CatArchive(ctx context.Context, r ArchiveRequest, w io.Writer) error {
	return download(ctx, c, catArchiveOp, r, w)
}

// RestoreArchive brings an archive's messages back.
func (c *Client) RestoreArchive(ctx context.Context, r ArchiveRequest) (ArchiveRestoreResult, error) {
	return restoreArchiveOp.call(ctx, c, r)
}

// Audit lists audit entries.
func (c *Client) Audit(ctx context.Context, r AuditRequest) (AuditResult, error) {
	return auditOp.call(ctx, c, r)
}

// ExportAudit writes the audit log to w.
func (c *Client) ExportAudit(ctx context.Context, r ExportRequest, w io.Writer) error {
	return download(ctx, c, exportAuditOp, r, w)
}

// AuditKey gives the public audit key.
func (c *Client) AuditKey(ctx context.Context) (AuditKeyResult, error) {
	return auditKeyOp.call(ctx, c, None{})
}

// VerifyAudit checks the stored audit log.
func (c *Client) VerifyAudit(ctx context.Context) (AuditVerifyResult, error) {
	return verifyAuditOp.call(ctx, c, None{})
}

// Records lists records.
func (c *Client) Records(ctx context.Context, r RecordsRequest) (RecordsResult, error) {
	return recordsOp.call(ctx, c, r)
}

// GetRecord reads a record.
func (c *Client) GetRecord(ctx context.Context, r RecordRequest) (Record, error) {
	return getRecordOp.call(ctx, c, r)
}

// PutRecord stores a record.
func (c *Client) PutRecord(ctx context.Context, r WriteRequest) (Record, error) {
	return putRecordOp.call(ctx, c, r)
}

// PatchRecord applies a JSON merge patch.
func (c *Client) PatchRecord(ctx context.Context, r WriteRequest) (Record, error) {
	return patchRecordOp.call(ctx, c, r)
}

// DeleteRecord deletes a record.
func (c *Client) DeleteRecord(ctx context.Context, r RecordRequest) (ActionResult, error) {
	return deleteRecordOp.call(ctx, c, r)
}

// Changes returns once the feed is open. Call the Feed once; it ends only with an error.
func (c *Client) Changes(ctx context.Context, r ChangesRequest) (Feed, error) {
	return changesOp.call(ctx, c, r)
}

// Check verifies the whole store.
func (c *Client) Check(ctx context.Context) (CheckResult, error) {
	return checkOp.call(ctx, c, None{})
}

// Rebuild replays the log into new projections.
func (c *Client) Rebuild(ctx context.Context) (RebuildResult, error) {
	return rebuildOp.call(ctx, c, None{})
}

// Migrate brings the store to this release's format.
func (c *Client) Migrate(ctx context.Context, r MigrateRequest) (MigrateResult, error) {
	return migrateOp.call(ctx, c, r)
}

// Rekey seals everything under the current master key.
func (c *Client) Rekey(ctx context.Context) (RekeyResult, error) {
	return rekeyOp.call(ctx, c, None{})
}

// Backup writes a backup to w.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	return download(ctx, c, backupOp, None{}, w)
}

// Whoami says who the engine takes the client for.
func (c *Client) Whoami(ctx context.Context) (Caller, error) {
	return whoamiOp.call(ctx, c, None{})
}
