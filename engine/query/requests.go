package query

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"ebb/engine/access"
	"ebb/engine/fault"
	"ebb/engine/search"
	"ebb/eventlog/audit"
)

// MessagesRequest lists or counts messages.
type MessagesRequest struct {
	search.Filter
	search.Page
	Destination string   `json:"destination,omitempty" doc:"Only messages with a delivery to it. status is then that delivery's."`
	Count       bool     `json:"count,omitempty" doc:"Count every match and list none."`
	Fields      []string `json:"fields,omitempty" doc:"Fields to show as columns; HL7 also has type and controlId. Needs the role operator."`
	Header      bool     `json:"header,omitempty" doc:"Without fields, show type and controlId if the role may see them."`
}

func (r *MessagesRequest) Check() error { return cmp.Or(r.Filter.Check(), r.Page.Check()) }

func (r MessagesRequest) Roles() []access.Role { return contentIf(r.Text != "" || len(r.Fields) > 0) }

// MessagesResult is a page of messages, newest first, or their count.
type MessagesResult struct {
	Messages   []Message           `json:"messages"`
	Next       *uint64             `json:"next" doc:"Pass as before for the next page; null on the last."`
	Columns    []string            `json:"columns,omitempty" doc:"The keys of each message's fields, in order."`
	Count      *int                `json:"count,omitempty"`
	Unsearched []search.Unsearched `json:"unsearched,omitempty"`
}

// A Message is a row, with no content or identifier but the Fields that were asked for.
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

	Code             string            `json:"code,omitempty" doc:"Why it failed."`
	FailedAt         []string          `json:"failedAt,omitempty" doc:"The destinations at which a delivery has failed."`
	Fields           map[string]string `json:"fields,omitempty"`
	DuplicateOf      uint64            `json:"duplicateOf,omitempty"`
	Parent           uint64            `json:"parent,omitempty" doc:"The message of another channel that this one was made from."`
	Supersedes       uint64            `json:"supersedes,omitempty"`
	Superseded       bool              `json:"superseded,omitempty"`
	ContentDroppedAt time.Time         `json:"contentDroppedAt,omitzero"`
	Restored         time.Time         `json:"restored,omitzero"`
}

// ShowRequest asks for one message.
type ShowRequest struct {
	ID      uint64 `json:"-" path:"id"`
	Content bool   `json:"content,omitempty" doc:"Include the content. Needs the role operator."`
}

func (r ShowRequest) Roles() []access.Role { return contentIf(r.Content) }

// RawRequest asks for the exact bytes that were received.
type RawRequest struct {
	ID          uint64 `json:"-" path:"id"`
	Destination string `json:"destination,omitempty" doc:"Give the output for this destination instead: the first that failed, or else waits."`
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
	Rejects     int       `json:"rejects,omitempty" doc:"The attempts that the receiver refused."`
	Position    int       `json:"position,omitempty" doc:"Its place in the queue; 1 is next. Absent beyond 100,000."`
	Replaced    bool      `json:"replaced,omitempty" doc:"A later generation stands for it."`
	Edited      bool      `json:"edited,omitempty" doc:"An operator gave its output."`
	LastAttempt time.Time `json:"lastAttempt,omitzero"`
	Code        string    `json:"code,omitempty" doc:"Of the last failed attempt."`
	Error       string    `json:"error,omitempty" doc:"Its text, given only with the content."`
	Child       uint64    `json:"child,omitempty" doc:"The message that it became in another channel."`
	Output      string    `json:"output,omitempty" doc:"What it sends, given only with the content."`
	Answer      *Answer   `json:"answer,omitempty" doc:"The last that the receiver gave, given only with the content."`
}

// An Answer is what a receiver said.
type Answer struct {
	Status  int                 `json:"status,omitempty" doc:"Of HTTP."`
	Headers map[string][]string `json:"headers,omitempty"`
	Body    string              `json:"body"`
}

// A Lookup is what a script asked, and was told.
type Lookup struct {
	Name   string          `json:"name"`
	Args   json.RawMessage `json:"args"`
	All    bool            `json:"all,omitempty"`
	Answer json.RawMessage `json:"answer"`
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
	Source  string                     `json:"source,omitempty" doc:"The peer's address or the file's name, on a channel with scripts."`
	Lookups []Lookup                   `json:"lookups,omitempty"`
	Reply   string                     `json:"reply,omitempty" doc:"What a script gave ctx.reply."`
}

// VerifyRequest runs stored messages through today's transform.
type VerifyRequest struct {
	IDs []uint64 `json:"ids,omitempty"`
	search.Filter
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

// AuditRequest lists audit entries. All that is set must match.
type AuditRequest struct {
	Action  audit.Action `json:"action,omitempty"`
	Actor   string       `json:"actor,omitempty"`
	Channel string       `json:"channel,omitempty"`
	Message uint64       `json:"message,omitempty" doc:"Also finds the batch that deleted it."`
	Tenant  string       `json:"tenant,omitempty"`
	Kept    bool         `json:"kept,omitempty" doc:"List the records of holds that have outlived the audit period, in place of the log."`
	Where   search.Where `json:"where,omitempty"`
	Since   search.Time  `json:"since,omitzero"`
	Until   search.Until `json:"until,omitzero"`
	search.Page
}

func (r *AuditRequest) Check() error {
	if r.Action != "" && !slices.Contains(audit.Actions(), r.Action) {
		var actions []string
		for _, action := range audit.Actions() {
			actions = append(actions, string(action))
		}
		return fault.BadRequest("there is no audit action %q", r.Action).WithHint("use one of " + strings.Join(actions, ", "))
	}
	return cmp.Or(search.CheckSpan(r.Since, r.Until), r.Page.Check())
}

// AuditResult is a page of entries, newest first.
type AuditResult struct {
	Entries []audit.Entry `json:"entries"`
	Traced  *Traced       `json:"traced,omitempty" doc:"In a search for the removals of one patient or tenant."`
	Next    *uint64       `json:"next" doc:"Pass as before for the next page; null on the last."`
}

// contentIf gives the roles that a request needs if it reads content.
func contentIf(content bool) []access.Role {
	if content {
		return []access.Role{access.Operator}
	}
	return nil
}
