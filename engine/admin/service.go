// Package admin owns the way operators and applications reach an engine: the
// Service that the engine implements, its requests and results, the HTTP
// handler with its roles, and the Client.
//
// An operation is declared once, in routes.go. The handler, the Client and the
// OpenAPI document all read that table.
package admin

import (
	"context"
	"io"
	"slices"
)

// Service is what the engine implements.
//
// Before a method is called, the handler has checked the caller's role, refused
// a narrowed token any project-wide operation or a channel outside its own, and
// checked the request: limits are filled in and no selector is empty. What is
// left to the engine is to narrow messages and records by Caller.Sees.
//
// An error is for work that was not done. Work that was done in part, such as a
// purge that left held messages or a check that found damage, gives its result
// and a nil error. Results may hold nil lists and local times.
type Service interface {
	// Ready is false while the engine starts, stands by or stops.
	Ready() bool
	// Denied writes the audit entry for refused callers.
	Denied(context.Context, Denial) error

	// Status also serves each scrape of /metrics, so it is cheap and not audited.
	Status(context.Context, Caller, None) (StatusResult, error)
	Channel(context.Context, Caller, ChannelRequest) (ChannelResult, error)

	Send(context.Context, Caller, SendRequest) (SendResult, error)
	Messages(context.Context, Caller, MessagesRequest) (MessagesResult, error)
	Show(context.Context, Caller, ShowRequest) (ShowResult, error)
	Raw(context.Context, Caller, RawRequest) (Stream, error)
	Replay(context.Context, Caller, ReplayRequest) (ActionResult, error)
	Clear(context.Context, Caller, ClearRequest) (ActionResult, error)
	Verify(context.Context, Caller, VerifyRequest) (VerifyResult, error)

	Retention(context.Context, Caller, RetentionRequest) (RetentionResult, error)
	Policy(context.Context, Caller, PolicyRequest) (PolicyResult, error)
	AddHold(context.Context, Caller, HoldRequest) (HoldResult, error)
	Holds(context.Context, Caller, None) (HoldsResult, error)
	ReleaseHold(context.Context, Caller, ReleaseRequest) (Hold, error)
	Purge(context.Context, Caller, PurgeRequest) (PurgeResult, error)

	Archives(context.Context, Caller, ArchivesRequest) (ArchivesResult, error)
	VerifyArchives(context.Context, Caller, ArchivesRequest) (ArchivesResult, error)
	CatArchive(context.Context, Caller, ArchiveRequest) (Stream, error)
	RestoreArchive(context.Context, Caller, ArchiveRequest) (ArchiveRestoreResult, error)

	Audit(context.Context, Caller, AuditRequest) (AuditResult, error)
	ExportAudit(context.Context, Caller, ExportRequest) (Stream, error)
	AuditKey(context.Context, Caller, None) (AuditKeyResult, error)
	VerifyAudit(context.Context, Caller, None) (AuditVerifyResult, error)

	Records(context.Context, Caller, RecordsRequest) (RecordsResult, error)
	GetRecord(context.Context, Caller, RecordRequest) (Record, error)
	PutRecord(context.Context, Caller, WriteRequest) (Record, error)
	PatchRecord(context.Context, Caller, WriteRequest) (Record, error)
	DeleteRecord(context.Context, Caller, RecordRequest) (ActionResult, error)
	Changes(context.Context, Caller, ChangesRequest) (Feed, error)

	Check(context.Context, Caller, None) (CheckResult, error)
	Rebuild(context.Context, Caller, None) (RebuildResult, error)
	Migrate(context.Context, Caller, MigrateRequest) (MigrateResult, error)
	Rekey(context.Context, Caller, None) (RekeyResult, error)
	Backup(context.Context, Caller, None) (Stream, error)
}

// None is the request of an operation that takes nothing.
type None struct{}

// A Stream writes an answer of any length. The handler calls it exactly once.
// Its error reaches the client even after the first byte.
type Stream func(w io.Writer) error

// A Feed calls emit for each change, in order, until the context given to
// Changes ends or emit fails. Changes fixes where it starts, so that a client
// misses nothing once it has its answer. The handler calls it exactly once.
type Feed func(emit func(Change) error) error

// A ProgressFunc hears how far long work has come. A total of 0 is unknown.
type ProgressFunc func(label string, done, total int64)

// A Role says which operations a caller may use.
type Role string

// The roles. Admin may do everything.
const (
	Viewer   Role = "viewer"
	Writer   Role = "writer"
	Operator Role = "operator"
	Auditor  Role = "auditor"
	Admin    Role = "admin"
)

// A Caller is who asks, as the token or the operating system says.
type Caller struct {
	Actor    string   `json:"actor"`
	Role     Role     `json:"role"`
	Channels []string `json:"channels"` // empty means all
	Tenants  []string `json:"tenants"`  // empty means all
	// Local is set on the unix socket and in process, where a path on this machine means something to the caller.
	Local bool `json:"local"`
	// Progress is never nil in a Service method. It is cheap and safe for concurrent use.
	Progress ProgressFunc `json:"-"`
}

// Narrowed reports whether the caller is kept to some channels or tenants.
func (c Caller) Narrowed() bool { return len(c.Channels) > 0 || len(c.Tenants) > 0 }

// SeesChannel reports whether the channel is open to the caller.
func (c Caller) SeesChannel(channel string) bool {
	return len(c.Channels) == 0 || slices.Contains(c.Channels, channel)
}

// Sees reports whether a message is open to the caller. One with no tenant is
// closed to a caller who is kept to some tenants.
func (c Caller) Sees(channel, tenant string) bool {
	return c.SeesChannel(channel) && (len(c.Tenants) == 0 || tenant != "" && slices.Contains(c.Tenants, tenant))
}

// A Denial stands for one or more requests that got 401 or 403.
type Denial struct {
	Actor     string // a token's name, an OS user, or "unknown"
	Code      string // CodeUnauthorized or CodeForbidden
	Operation string // its operationId, or "various"
	Peer      string // an IP address, "socket" or "various"
	Count     int
}
