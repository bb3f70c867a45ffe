package archive

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"ebb/eventlog/event"
)

// Row is everything that a store holds of one message.
type Row struct {
	ID          uint64    `json:"id"`
	Channel     string    `json:"channel"`
	Format      string    `json:"format"`
	Status      string    `json:"status"`
	Received    time.Time `json:"received"`
	LastActive  time.Time `json:"lastActive"`
	Size        int64     `json:"size"`
	Generation  int       `json:"generation"`
	Duplicate   bool      `json:"duplicate"`
	DuplicateOf uint64    `json:"duplicateOf,omitempty"`
	Unparsed    bool      `json:"unparsed,omitempty"`
	// Outcome is what became of the message before delivery: stored, failed,
	// filtered or cleared. Code says, without content, why it failed.
	Outcome string `json:"outcome,omitempty"`
	Code    string `json:"code,omitempty"`
	// Replayed, ContentDropped and Superseded say when that last happened, if it did.
	Replayed       time.Time `json:"replayed,omitzero"`
	ContentDropped time.Time `json:"contentDropped,omitzero"`
	Superseded     time.Time `json:"superseded,omitzero"`
	Supersedes     uint64    `json:"supersedes,omitempty"`
	// Hash is the SHA-256 of the body as received, in hex.
	Hash           string `json:"hash,omitempty"`
	IdempotencyKey string `json:"idempotencyKey,omitempty"`
	// RequestSize is how many messages the request with that key held.
	RequestSize int                 `json:"requestSize,omitempty"`
	Refs        []Ref               `json:"refs,omitempty"`
	Tenant      string              `json:"tenant,omitempty"`
	Key         string              `json:"key,omitempty"`
	Fields      map[string][]string `json:"fields,omitempty"`
	Hold        bool                `json:"hold,omitempty"`
	Clock       time.Time           `json:"clock,omitzero"`
	Error       string              `json:"error,omitempty"`
	// Ancestors are the messages that this one was made from, its parent last, and Tenants are theirs.
	Ancestors []event.Ancestor `json:"ancestors,omitempty"`
	Tenants   []string         `json:"tenants,omitempty"`
	// Added is the part of Fields that cannot be read from the body.
	Added map[string][]string `json:"added,omitempty"`
	// Source, Lookups and Reply are ctx.source, what the scripts were told, and what they gave ctx.reply.
	Source  string         `json:"source,omitempty"`
	Lookups []event.Lookup `json:"lookups,omitempty"`
	Reply   []byte         `json:"reply,omitempty"`
	// Meta is a JSON object.
	Meta json.RawMessage `json:"meta"`

	// The bulk of a row comes last, from Outputs on, so that SkipBodies can cut it off. See bodies.go.

	// Outputs are those of the current generation, in order.
	Outputs [][]byte `json:"outputs"`
	// Deliveries are those of every generation.
	Deliveries []Delivery `json:"deliveries"`
	Body       []byte     `json:"body"`
}

// Ref names a record that a message refers to.
type Ref struct {
	Channel string `json:"channel"`
	Key     string `json:"key"`
}

// Delivery is one output on its way to one destination.
type Delivery struct {
	Destination string `json:"destination"`
	Generation  int    `json:"generation"`
	// N counts the message's deliveries to this destination from 1, across generations.
	N      int    `json:"n"`
	Status string `json:"status"`
	// Replaced is set once a later generation stands for this delivery.
	Replaced    bool      `json:"replaced,omitempty"`
	Code        string    `json:"code,omitempty"`
	Attempts    int       `json:"attempts"`
	LastAttempt time.Time `json:"lastAttempt,omitzero"`
	Error       string    `json:"error,omitempty"`
	// Edited is set if an operator gave the output, and Rejects counts the attempts that the receiver refused.
	Edited  bool `json:"edited,omitempty"`
	Rejects int  `json:"rejects,omitempty"`
	// For, unless 0, is the N of the earlier delivery whose place this one has among its destination's outputs.
	For int `json:"for,omitempty"`
	// Awaited is set if a sender waited for the answer. Child is the message that the delivery became in another channel.
	Awaited bool          `json:"awaited,omitempty"`
	Child   uint64        `json:"child,omitempty"`
	Answer  *event.Answer `json:"answer,omitempty"`
	// Meta is the JSON text of what the destination's own transform left in ctx.meta.
	Meta string `json:"meta,omitempty"`
	Body []byte `json:"body"`
}

// Mode says how much of each row to decode.
type Mode int

const (
	// Whole decodes everything.
	Whole Mode = iota
	// SkipBodies leaves Body, Outputs and Deliveries nil, and is much faster.
	SkipBodies
	// BodyOnly is SkipBodies with Body.
	BodyOnly
)

// uniform gives the row as it is written: times in UTC and no nulls, so that
// a user's script meets one type in each place.
func (r Row) uniform() Row {
	for _, t := range [...]*time.Time{&r.Received, &r.LastActive, &r.Replayed, &r.ContentDropped, &r.Superseded, &r.Clock} {
		*t = t.UTC()
	}
	// A sender chooses the clock. One that RFC 3339 cannot write must not stop the channel's sweeps.
	if year := r.Clock.Year(); year < 0 || year > 9999 {
		r.Clock = time.Time{}
	}
	if len(r.Meta) == 0 {
		r.Meta = json.RawMessage("{}")
	}
	r.Body = notNil(r.Body)
	r.Outputs = notNil(slices.Clone(r.Outputs))
	for i, output := range r.Outputs {
		r.Outputs[i] = notNil(output)
	}
	r.Deliveries = notNil(slices.Clone(r.Deliveries))
	for i := range r.Deliveries {
		d := &r.Deliveries[i]
		d.LastAttempt, d.Body = d.LastAttempt.UTC(), notNil(d.Body)
	}
	return r
}

func notNil[T any](s []T) []T {
	if s == nil {
		return []T{}
	}
	return s
}

func decodeRow(line []byte, mode Mode) (row Row, err error) {
	if mode == BodyOnly {
		row.Body, err = bodyOf(line)
	}
	if mode == Whole {
		row, err = decodeWhole(line)
	} else if err == nil {
		err = json.Unmarshal(withoutBodies(line), &row)
	}
	if err != nil {
		return Row{}, fmt.Errorf("a line is not a row: %w", ErrDamaged)
	}
	return row, nil
}

// bodyOf decodes a row's last member, which encoding/json would take many times as long to reach.
func bodyOf(line []byte) ([]byte, error) {
	line, closed := bytes.CutSuffix(line, []byte(`"}`))
	start := bytes.LastIndexByte(line, '"') + 1
	if !closed || !bytes.HasSuffix(line[:start], []byte(`,"body":"`)) {
		return nil, ErrDamaged
	}
	return base64.StdEncoding.AppendDecode([]byte{}, line[start:])
}

// withoutBodies cuts at the last "outputs" key. An earlier one can only be
// inside meta or fields, and within a string its quotes would be escaped.
func withoutBodies(line []byte) []byte {
	cut := 0
	// bytes.LastIndex would read a byte at a time.
	for cut < len(line) {
		i := bytes.Index(line[cut+1:], []byte(`,"outputs":`))
		if i < 0 {
			break
		}
		cut += 1 + i
	}
	if cut == 0 {
		return line
	}
	return append(line[:cut:cut], '}')
}

// idOf reads a row's id, which is its first member, without decoding the rest.
func idOf(line []byte) (uint64, error) {
	rest, isFirst := bytes.CutPrefix(line, []byte(`{"id":`))
	digits, _, _ := bytes.Cut(rest, []byte(","))
	if id, err := strconv.ParseUint(string(digits[:min(len(digits), 21)]), 10, 64); isFirst && err == nil {
		return id, nil
	}
	row, err := decodeRow(line, SkipBodies) // AddLine takes members in any order
	return row.ID, err
}
