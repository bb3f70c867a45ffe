package admin

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
)

// fake is a Service that records each call and answers as the test says.
type fake struct {
	// answer may return nil for the result's zero value.
	answer  func(ctx context.Context, c Caller, request any) (any, error)
	standby atomic.Bool

	mu      sync.Mutex
	calls   []call
	denials []Denial
}

type call struct {
	method  string
	caller  Caller
	request any
}

func (f *fake) Ready() bool { return !f.standby.Load() }

func (f *fake) Denied(_ context.Context, d Denial) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.denials = append(f.denials, d)
	return nil
}

// take returns what has happened since it was last called.
func (f *fake) take() (calls []call, denials []Denial) {
	f.mu.Lock()
	defer f.mu.Unlock()
	calls, denials, f.calls, f.denials = f.calls, f.denials, nil, nil
	return calls, denials
}

func reply[Res any](ctx context.Context, f *fake, method string, c Caller, request any) (result Res, err error) {
	f.mu.Lock()
	f.calls = append(f.calls, call{method, c, request})
	f.mu.Unlock()
	switch r := any(&result).(type) {
	case *Stream:
		*r = func(io.Writer) error { return nil }
	case *Feed:
		*r = func(func(Change) error) error { return nil }
	}
	if f.answer != nil {
		var given any
		if given, err = f.answer(ctx, c, request); given != nil {
			result = given.(Res)
		}
	}
	return result, err
}

func (f *fake) Status(ctx context.Context, c Caller, r None) (StatusResult, error) {
	return reply[StatusResult](ctx, f, "Status", c, r)
}

func (f *fake) Channel(ctx context.Context, c Caller, r ChannelRequest) (ChannelResult, error) {
	return reply[ChannelResult](ctx, f, "Channel", c, r)
}

func (f *fake) Send(ctx context.Context, c Caller, r SendRequest) (SendResult, error) {
	return reply[SendResult](ctx, f, "Send", c, r)
}

func (f *fake) Messages(ctx context.Context, c Caller, r MessagesRequest) (MessagesResult, error) {
	return reply[MessagesResult](ctx, f, "Messages", c, r)
}

func (f *fake) Show(ctx context.Context, c Caller, r ShowRequest) (ShowResult, error) {
	return reply[ShowResult](ctx, f, "Show", c, r)
}

func (f *fake) Raw(ctx context.Context, c Caller, r RawRequest) (Stream, error) {
	return reply[Stream](ctx, f, "Raw", c, r)
}

func (f *fake) Replay(ctx context.Context, c Caller, r ReplayRequest) (ActionResult, error) {
	return reply[ActionResult](ctx, f, "Replay", c, r)
}

func (f *fake) Clear(ctx context.Context, c Caller, r ClearRequest) (ActionResult, error) {
	return reply[ActionResult](ctx, f, "Clear", c, r)
}

func (f *fake) Verify(ctx context.Context, c Caller, r VerifyRequest) (VerifyResult, error) {
	return reply[VerifyResult](ctx, f, "Verify", c, r)
}

func (f *fake) Retention(ctx context.Context, c Caller, r RetentionRequest) (RetentionResult, error) {
	return reply[RetentionResult](ctx, f, "Retention", c, r)
}

func (f *fake) Policy(ctx context.Context, c Caller, r PolicyRequest) (PolicyResult, error) {
	return reply[PolicyResult](ctx, f, "Policy", c, r)
}

func (f *fake) AddHold(ctx context.Context, c Caller, r HoldRequest) (HoldResult, error) {
	return reply[HoldResult](ctx, f, "AddHold", c, r)
}

func (f *fake) Holds(ctx context.Context, c Caller, r None) (HoldsResult, error) {
	return reply[HoldsResult](ctx, f, "Holds", c, r)
}

func (f *fake) ReleaseHold(ctx context.Context, c Caller, r ReleaseRequest) (Hold, error) {
	return reply[Hold](ctx, f, "ReleaseHold", c, r)
}

func (f *fake) Purge(ctx context.Context, c Caller, r PurgeRequest) (PurgeResult, error) {
	return reply[PurgeResult](ctx, f, "Purge", c, r)
}

func (f *fake) Archives(ctx context.Context, c Caller, r ArchivesRequest) (ArchivesResult, error) {
	return reply[ArchivesResult](ctx, f, "Archives", c, r)
}

func (f *fake) VerifyArchives(ctx context.Context, c Caller, r ArchivesRequest) (ArchivesResult, error) {
	return reply[ArchivesResult](ctx, f, "VerifyArchives", c, r)
}

func (f *fake) CatArchive(ctx context.Context, c Caller, r ArchiveRequest) (Stream, error) {
	return reply[Stream](ctx, f, "CatArchive", c, r)
}

func (f *fake) RestoreArchive(ctx context.Context, c Caller, r ArchiveRequest) (ArchiveRestoreResult, error) {
	return reply[ArchiveRestoreResult](ctx, f, "RestoreArchive", c, r)
}

func (f *fake) Audit(ctx context.Context, c Caller, r AuditRequest) (AuditResult, error) {
	return reply[AuditResult](ctx, f, "Audit", c, r)
}

func (f *fake) ExportAudit(ctx context.Context, c Caller, r ExportRequest) (Stream, error) {
	return reply[Stream](ctx, f, "ExportAudit", c, r)
}

func (f *fake) AuditKey(ctx context.Context, c Caller, r None) (AuditKeyResult, error) {
	return reply[AuditKeyResult](ctx, f, "AuditKey", c, r)
}

func (f *fake) VerifyAudit(ctx context.Context, c Caller, r None) (AuditVerifyResult, error) {
	return reply[AuditVerifyResult](ctx, f, "VerifyAudit", c, r)
}

func (f *fake) Records(ctx context.Context, c Caller, r RecordsRequest) (RecordsResult, error) {
	return reply[RecordsResult](ctx, f, "Records", c, r)
}

func (f *fake) GetRecord(ctx context.Context, c Caller, r RecordRequest) (Record, error) {
	return reply[Record](ctx, f, "GetRecord", c, r)
}

func (f *fake) PutRecord(ctx context.Context, c Caller, r WriteRequest) (Record, error) {
	return reply[Record](ctx, f, "PutRecord", c, r)
}

func (f *fake) PatchRecord(ctx context.Context, c Caller, r WriteRequest) (Record, error) {
	return reply[Record](ctx, f, "PatchRecord", c, r)
}

func (f *fake) DeleteRecord(ctx context.Context, c Caller, r RecordRequest) (ActionResult, error) {
	return reply[ActionResult](ctx, f, "DeleteRecord", c, r)
}

func (f *fake) Changes(ctx context.Context, c Caller, r ChangesRequest) (Feed, error) {
	return reply[Feed](ctx, f, "Changes", c, r)
}

func (f *fake) Check(ctx context.Context, c Caller, r None) (CheckResult, error) {
	return reply[CheckResult](ctx, f, "Check", c, r)
}

func (f *fake) Rebuild(ctx context.Context, c Caller, r None) (RebuildResult, error) {
	return reply[RebuildResult](ctx, f, "Rebuild", c, r)
}

func (f *fake) Migrate(ctx context.Context, c Caller, r MigrateRequest) (MigrateResult, error) {
	return reply[MigrateResult](ctx, f, "Migrate", c, r)
}

func (f *fake) Rekey(ctx context.Context, c Caller, r None) (RekeyResult, error) {
	return reply[RekeyResult](ctx, f, "Rekey", c, r)
}

func (f *fake) Backup(ctx context.Context, c Caller, r None) (Stream, error) {
	return reply[Stream](ctx, f, "Backup", c, r)
}
