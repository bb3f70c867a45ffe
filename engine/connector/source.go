// Package connector owns the seam between the engine and the outside: what a Source and a Destination
// are, and what their kinds share. Each kind is a folder below, named in package registry.
package connector

import (
	"context"
	"log/slog"
	"time"

	"ebb/engine/config"
	"ebb/engine/format"
	"ebb/eventlog/wait"
)

// Source hands what arrives to a Receiver. It is open once made: its port is bound, or its folder exists.
type Source interface {
	// Run receives until ctx ends, answers the messages in flight, and returns. It is called once.
	Run(ctx context.Context) error
	// Drain takes what is waiting now and returns, in place of Run. Nothing waits at a listener.
	Drain(ctx context.Context) error
	// Close frees the port. Called during Run, it drops a listener's connections without waiting.
	Close() error
}

// Connected is a Source that holds connections.
type Connected interface {
	// Connections counts those that are open. It may be called at any time.
	Connections() int
}

// MaxMessages bounds what a frame or request of many tiny messages costs.
const MaxMessages = 100_000

// Grace is how long a source that is stopping waits for the messages in flight.
const Grace = 10 * time.Second

// Linger returns the context for work in flight, which ends Grace after ctx does.
func Linger(ctx context.Context) (context.Context, context.CancelFunc) {
	return wait.Linger(ctx, Grace)
}

// SourceOptions is what every kind of source is given.
type SourceOptions struct {
	Project    *config.Project // for its time zone and its sections, such as the named connections
	Format     *format.Format
	MaxMessage int64
	Receiver   Receiver
	Log        *slog.Logger
	Alarm      Alarm
	DryRun     bool // files stay in place, each is read once a run, and no cursors are stored
}

// Alarm raises a standing problem, or clears it when message is "". It may be told the same thing again,
// from any goroutine. The message holds no content and no file's name.
type Alarm func(code, message string)

// The codes of alarms.
const (
	AlarmUnreadable  = "source-unreadable"  // the folder, or a file in it, cannot be read
	AlarmUnremovable = "source-unremovable" // a file was taken and cannot be removed
	AlarmRefused     = "source-refused"     // files wait in refused/
	AlarmOversized   = "message-oversized"  // a listener refused a message, and has stored none since
	AlarmConnections = "source-connections" // a listener is turning connections away
	AlarmMemory      = "source-memory"      // a large message was refused for want of memory
	AlarmCutShort    = "message-cut-short"  // a frame broke off, and its sender could not be told
	AlarmUnreachable = "source-unreachable" // a source cannot connect to its sender
	AlarmUnpublished = "output-unpublished" // delivered files still have their staged names
)

// SourceAlarms is the codes that stand only while their source is open.
var SourceAlarms = []string{
	AlarmUnreadable, AlarmUnremovable, AlarmRefused, AlarmOversized,
	AlarmConnections, AlarmMemory, AlarmCutShort, AlarmUnreachable,
}

// Receiver stores what a source takes. It is safe for concurrent use.
type Receiver interface {
	// Receive returns once the whole batch is on disk. It may keep the messages' bytes but not change
	// them, and keeps neither of the batch's own slices. A *Refusal says that the input is at fault; any
	// other error, that it cannot be stored now. Error texts may be logged, so they hold no content.
	Receive(ctx context.Context, b Batch) (Receipt, error)
	// Cursor returns the last cursor stored under a name. If there is none, its Count is 0 and its Value nil.
	Cursor(name string) (Cursor, error)
	// Fingerprint returns a keyed hash above 0. It tells nothing of the text, so it may be stored as a cursor's Count.
	Fingerprint(text string) int
	// Forget commits that these cursors are no longer needed, as when their files are gone for good.
	Forget(names []string) error
	// ForgetOthers commits the same of every cursor but these: a stop can come between a removal and its Forget.
	ForgetOthers(names []string) error
}

// Batch is stored as a whole or not at all.
type Batch struct {
	Messages [][]byte
	// Sources says where the messages came from, as a peer's address or a file's name: one for all, or one for each.
	Sources []string
	Cursors []Cursor
	// CursorsAt, if set, lets the Receiver store the batch in parts, as when its outputs are too large to hold at
	// once. It returns the Cursors of the messages from one index up to another.
	CursorsAt      func(from, to int) []Cursor
	IdempotencyKey string
	Strict         bool // a message that does not parse refuses the batch; otherwise it is kept, as failed
}

// Source returns where message i came from, or "".
func (b Batch) Source(i int) string {
	if len(b.Sources) == 0 {
		return ""
	}
	return b.Sources[min(i, len(b.Sources)-1)]
}

// Cursor says how far a source has read. It is stored in the same commit as the messages, and only the source knows
// what it means. A folder has two for each file, each with a Count.
type Cursor struct {
	Name  string // may identify someone: store only a keyed hash of it
	Count int    // messages taken so far, this batch's included; stored in the clear
	Value []byte // in place of Count; it may identify someone, and is sealed. It is replaced, but never forgotten
}

// Receipt answers a Batch.
type Receipt struct {
	IDs []uint64
	// Unparsed is nil, or has for each message "" or the content-free cause of its not parsing.
	Unparsed []string
	// Replies is nil, or has for each message nil or what its sender gets in place of an acknowledgement.
	Replies []*Reply
}

// Reply is a script's or a destination's answer to a message that is on disk.
type Reply struct {
	Answer        // if it has no Body and no Status, the source makes a negative answer from Code and Text
	Code   string // CodeRejected, CodeReplyTimeout, or the code of the delivery that failed
	Text   string
	// Verbatim says that a script chose the status and headers, so that an HTTP sender gets all of them.
	Verbatim bool
}

// The codes of a Reply that have a status of their own over HTTP.
const (
	CodeRejected     = "rejected"      // 422
	CodeReplyTimeout = "reply-timeout" // 504
)

// The codes of a Refusal that have a status of their own over HTTP.
const (
	CodeKeyReused    = "idempotency-key-reused" // 422: the IdempotencyKey was used for other messages
	CodeTenantClosed = "tenant-closed"          // 422
	CodeTooLarge     = "too-large"              // 413
)

// Refusal is an error in the input: sending the same again will not help.
type Refusal struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Hint    string `json:"hint"`
}

func (r *Refusal) Error() string { return r.Message }

// Declined answers a batch that is not Strict, on a channel that stores no content, when some of it will
// never go through. The other messages are delivered, and must not be handed over again.
type Declined struct {
	// Refusals has one for each message of the batch: nil if it went through.
	Refusals []*Refusal
}

func (*Declined) Error() string { return "some messages did not go through" }
