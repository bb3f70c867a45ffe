package admin

import (
	"cmp"
	"encoding/json"
	"io"
	"time"
)

// SendRequest hands messages to a channel.
type SendRequest struct {
	Channel string `json:"-" path:"channel"`
	// AsFile is set by `ebb send`. Without it the request is strict: all or none.
	AsFile         bool      `json:"asFile,omitempty" doc:"Split the body as a file source would, and keep what does not parse as a failed message. Without it a request is stored whole or not at all."`
	StrictRecords  bool      `json:"strictRecords,omitempty" doc:"With asFile on a json channel: a bad record is refused, and ends the request."`
	IdempotencyKey string    `json:"-" header:"Idempotency-Key" doc:"A repeat with the same key gets the first answer again."`
	Body           io.Reader `json:"-" body:"application/octet-stream application/json application/x-ndjson"`
}

func (r SendRequest) channel() string { return r.Channel }

// SendResult names the messages that are now on disk.
type SendResult struct {
	IDs      []uint64 `json:"ids"`
	Failed   []Fault  `json:"failed,omitempty" doc:"Those of ids that were stored as failed."`
	Refused  []Fault  `json:"refused,omitempty" doc:"With asFile: what was not stored. Its id is its position, from 1."`
	Notes    []string `json:"notes,omitempty"`
	Repeated bool     `json:"repeated,omitempty" doc:"The Idempotency-Key was seen before, and nothing was stored."`
}

// A Fault says why one message of many was not dealt with.
type Fault struct {
	ID      uint64 `json:"id"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

// MessagesRequest lists or counts messages.
type MessagesRequest struct {
	Filter
	Page
	Count bool `json:"count,omitempty" doc:"Count every match and list none."`
}

func (r *MessagesRequest) check() error { return cmp.Or(r.Filter.check(), r.Page.check()) }

func (r MessagesRequest) roles() []Role { return contentIf(r.Text != "") }

// MessagesResult is a page of messages, newest first, or their count.
type MessagesResult struct {
	Messages   []Message    `json:"messages"`
	Next       *uint64      `json:"next" doc:"Pass as before for the next page; null on the last."`
	Count      *int         `json:"count,omitempty"`
	Unsearched []Unsearched `json:"unsearched,omitempty"`
}

// A Message is a row, with no content or identifier.
type Message struct {
	ID             uint64    `json:"id"`
	Channel        string    `json:"channel"`
	Format         string    `json:"format"`
	Status         string    `json:"status"`
	Received       time.Time `json:"received"`
	LastActive     time.Time `json:"lastActive"`
	Size           int64     `json:"size"`
	Generation     int       `json:"generation"`
	Duplicate      bool      `json:"duplicate"`
	ContentDropped bool      `json:"contentDropped"`
	Held           bool      `json:"held"`

	Code             string    `json:"code,omitempty" doc:"Why it failed."`
	DuplicateOf      uint64    `json:"duplicateOf,omitempty"`
	Supersedes       uint64    `json:"supersedes,omitempty"`
	Superseded       bool      `json:"superseded,omitempty"`
	ContentDroppedAt time.Time `json:"contentDroppedAt,omitzero"`
	Restored         time.Time `json:"restored,omitzero"`
}

// ShowRequest asks for one message.
type ShowRequest struct {
	ID      uint64 `json:"-" path:"id"`
	Content bool   `json:"content,omitempty" doc:"Include the content. Needs the role operator."`
}

func (r ShowRequest) roles() []Role { return contentIf(r.Content) }

// RawRequest asks for the exact bytes that were received.
type RawRequest struct {
	ID uint64 `json:"-" path:"id"`
}

// ShowResult is one message and what will become of it.
type ShowResult struct {
	Message    Message    `json:"message"`
	Deliveries []Delivery `json:"deliveries"`
	Expiry     Expiry     `json:"expiry"`
	Holds      []uint64   `json:"holds"`
	Hash       string     `json:"hash,omitempty" doc:"SHA-256 of the body as received, in hex."`
	Content    *Content   `json:"content,omitempty" doc:"Absent unless asked for, or once it is dropped."`
}

// A Delivery is one output on its way to one destination.
type Delivery struct {
	Destination string    `json:"destination"`
	Generation  int       `json:"generation"`
	Status      string    `json:"status"`
	Attempts    int       `json:"attempts"`
	LastAttempt time.Time `json:"lastAttempt,omitzero"`
	Code        string    `json:"code,omitempty" doc:"Of the last failed attempt."`
	Error       string    `json:"error,omitempty" doc:"Its text, given only with the content."`
}

// Expiry says when a message goes, or why it is kept.
type Expiry struct {
	Content time.Time `json:"content,omitzero" doc:"When its content is due, if before the row."`
	Row     time.Time `json:"row,omitzero" doc:"When it is due for deletion."`
	Kept    string    `json:"kept,omitempty" doc:"Why retention leaves it."`
	Overdue bool      `json:"overdue"`
}

// Content is a message's text, decoded to UTF-8.
type Content struct {
	Body    string                     `json:"body"`
	Meta    map[string]json.RawMessage `json:"meta"`
	Outputs []string                   `json:"outputs"`
	Error   string                     `json:"error,omitempty"`
	Tenant  string                     `json:"tenant,omitempty"`
}

// Targets names the messages of a replay or clear: by IDs or by Filter, never both.
type Targets struct {
	IDs []uint64 `json:"ids,omitempty"`
	Filter
	Destination string `json:"destination,omitempty" doc:"Only this destination's deliveries."`
	Yes         bool   `json:"yes,omitempty" doc:"Without it a filter only previews. Ids need none."`
}

// Preview reports whether the engine is only to say what it would act on.
func (t Targets) Preview() bool { return len(t.IDs) == 0 && !t.Yes }

func (t Targets) check() error {
	if (len(t.IDs) == 0) == t.IsZero() {
		return badRequest("name the messages either by ids or by a filter").
			WithHint("the filters are --channel, --status, --since, --until, --where, --tenant and --text")
	}
	return t.Filter.check()
}

// ReplayRequest sends messages again as a new generation.
type ReplayRequest struct {
	Targets
	Resend bool `json:"resend,omitempty" doc:"Send the stored outputs, without running the transform."`
}

// ClearRequest gives up on failed or pending messages.
type ClearRequest struct{ Targets }

// ActionResult names the messages acted on, in arrival order, and those that were not.
type ActionResult struct {
	IDs     []uint64 `json:"ids"`
	Refused []Fault  `json:"refused" doc:"With codes such as not-found and content-dropped."`
	Failed  []Fault  `json:"failed,omitempty" doc:"Those that were replayed and failed again, before any delivery was tried."`
	Preview bool     `json:"preview,omitempty" doc:"Nothing was changed."`
}

// VerifyRequest runs stored messages through today's transform.
type VerifyRequest struct {
	IDs []uint64 `json:"ids,omitempty"`
	Filter
	Limit int `json:"limit,omitempty" doc:"Only the newest so many. All by default."`
}

// VerifyResult says what today's transform would do differently.
type VerifyResult struct {
	Checked     int          `json:"checked"`
	Same        int          `json:"same"`
	Different   int          `json:"different"`
	Skipped     int          `json:"skipped" doc:"Their content or channel is gone."`
	Differences []Difference `json:"differences" doc:"At most 1000."`
}

// A Difference is one message that would come out another way.
type Difference struct {
	ID      uint64 `json:"id"`
	Channel string `json:"channel"`
	Summary string `json:"summary"`
	Diff    string `json:"diff,omitempty"`
}
