// Package event owns the stored form of every state change. Names and numbers
// here are a format: each later release must read what an earlier one wrote.
// Times are unix milliseconds.
package event

import (
	"iter"
	"slices"

	"github.com/vmihailenco/msgpack/v5"
)

// Blob points at sealed bytes in a commit. An event points only into its own
// commit, so Seq is not stored: the reader fills it in.
type Blob struct {
	Seq      uint64
	Off, Len uint32
}

func (b Blob) IsZero() bool { return b.Len == 0 }

func (b Blob) EncodeMsgpack(e *msgpack.Encoder) error {
	return e.EncodeUint(uint64(b.Off)<<32 | uint64(b.Len))
}

func (b *Blob) DecodeMsgpack(d *msgpack.Decoder) error {
	n, err := d.DecodeUint64()
	b.Off, b.Len = uint32(n>>32), uint32(n)
	return err
}

// Status is the state of a message or of a delivery.
type Status uint8

const (
	Stored Status = iota
	Pending
	Delivered
	Failed
	Filtered
	Cleared
	DryRun
)

var statusNames = [...]string{"stored", "pending", "delivered", "failed", "filtered", "cleared", "dry-run"}

func (s Status) String() string { return statusNames[s] }

// ParseStatus reverses String.
func ParseStatus(name string) (Status, bool) {
	if i := slices.Index(statusNames[:], name); i >= 0 {
		return Status(i), true
	}
	return 0, false
}

// Message is the whole state of one message.
type Message struct {
	ID      uint64 `msgpack:"i"`
	Channel string `msgpack:"c"`
	// Slot is where the keys are, if not at ID. A restored message gets new
	// ones, so that a destroyed slot is never used again.
	Slot     uint64 `msgpack:"k,omitempty"`
	Received int64  `msgpack:"r"`
	// Active is the last activity, if there was any after receipt.
	Active int64  `msgpack:"a,omitempty"`
	Size   int64  `msgpack:"z"`
	Format Format `msgpack:"y,omitempty"`
	// Replays is the generation less one.
	Replays int `msgpack:"g,omitempty"`
	// Version counts changes, so that an archive can name one exact state.
	Version uint64 `msgpack:"v,omitempty"`
	// Outcome is what became of the message before delivery: Stored, Failed,
	// Filtered, or Cleared after it failed.
	Outcome Status `msgpack:"o,omitempty"`
	// Code says, without content, why the outcome is Failed.
	Code string `msgpack:"C,omitempty"`
	// Unparsed is set when fields could not be read, so no selector can find it by them.
	Unparsed    bool   `msgpack:"u,omitempty"`
	DuplicateOf uint64 `msgpack:"p,omitempty"`
	Supersedes  uint64 `msgpack:"s,omitempty"`
	Superseded  int64  `msgpack:"S,omitempty"`
	Dropped     int64  `msgpack:"x,omitempty"`
	Replayed    int64  `msgpack:"G,omitempty"`
	Restored    int64  `msgpack:"t,omitempty"`
	// DropOwed is set when a hold stopped the drop after delivery, which is then made once the hold ends.
	DropOwed bool `msgpack:"w,omitempty"`
	// Pins are holds that matched under earlier field definitions, and so still apply.
	Pins []uint64 `msgpack:"h,omitempty"`
	// Ancestors are the messages that this one was made from, its parent last.
	Ancestors []Ancestor `msgpack:"A,omitempty"`

	Row    Blob `msgpack:"R,omitempty"` // a Secret, under the row key
	Fields Blob `msgpack:"F,omitempty"` // a Fields, under the content key like the rest
	Parts  Blob `msgpack:"P,omitempty"` // the body, then the first generation's outputs
	Error  Blob `msgpack:"E,omitempty"`

	Deliveries []Delivery `msgpack:"d,omitempty"`
	// On a channel with no destination, Outputs are the transform's: indexes in
	// OutputParts or, without that, in Parts.
	Outputs     []int `msgpack:"O,omitempty"`
	OutputParts Blob  `msgpack:"Q,omitempty"`
}

// Format is how a message's body is read.
type Format uint8

const (
	HL7 Format = iota
	JSON
	Raw
)

var formatNames = [...]string{"hl7", "json", "raw", "csv", "xml"}

func (f Format) String() string { return formatNames[f] }

// ParseFormat reverses String. What it does not know is Raw.
func ParseFormat(name string) Format {
	if i := slices.Index(formatNames[:], name); i >= 0 {
		return Format(i)
	}
	return Raw
}

// Delivery is one output on its way to one destination.
type Delivery struct {
	Destination string `msgpack:"d"`
	// N counts a message's deliveries to this destination from 1, across generations.
	N       int    `msgpack:"n"`
	Replays int    `msgpack:"g,omitempty"`
	Status  Status `msgpack:"s"`
	// Replaced is set once a later generation stands for this delivery.
	Replaced bool `msgpack:"r,omitempty"`
	// Blocking is set while a failed delivery holds up its queue.
	Blocking    bool   `msgpack:"b,omitempty"`
	Attempts    int    `msgpack:"a,omitempty"`
	LastAttempt int64  `msgpack:"t,omitempty"`
	Code        string `msgpack:"c,omitempty"`
	// Rejects counts the attempts that the receiver refused.
	Rejects int `msgpack:"j,omitempty"`
	// For, unless 0, is the N of the earlier delivery whose place this one has among its destination's outputs.
	For int `msgpack:"f,omitempty"`
	// Edited is set if an operator gave the output.
	Edited bool `msgpack:"e,omitempty"`
	// Order is the place in the queue: unless given, the commit that made the delivery.
	Order uint64 `msgpack:"o,omitempty"`
	// Part is the output's index in Parts or, without that, in the message's;
	// or NoPart.
	Part  int  `msgpack:"p,omitempty"`
	Parts Blob `msgpack:"P,omitempty"`
	Error Blob `msgpack:"E,omitempty"`
	// MetaPart, unless 0, is the index beside Part of what the destination's own transform left in ctx.meta.
	MetaPart int `msgpack:"m,omitempty"`
	// Answer is the last that the receiver gave.
	Answer Blob `msgpack:"A,omitempty"`
	// Awaited is set if a sender waited for the answer, so that no queue makes the delivery.
	Awaited bool `msgpack:"w,omitempty"`
	// Child is the message that the delivery became in another channel.
	Child uint64 `msgpack:"C,omitempty"`
}

// NoPart is the Part of a delivery whose own transform failed.
const NoPart = -1

// FailedDelivery returns a delivery for which the scripts gave no output.
func FailedDelivery(destination, code string) Delivery {
	return Delivery{Destination: destination, Status: Failed, Part: NoPart, Code: code}
}

// IsPending reports whether a delivery, which may be nil, is current and still to be made.
func (d *Delivery) IsPending() bool { return d != nil && !d.Replaced && d.Status == Pending }

// IsQueued reports whether a delivery has a place in its queue: it is pending, or has failed and blocks those behind it.
func (d *Delivery) IsQueued() bool { return !d.Replaced && (d.Status == Pending || d.Blocking) }

// IsFailed reports whether a delivery is current and has failed for good.
func (d *Delivery) IsFailed() bool { return !d.Replaced && d.Status == Failed }

// HasOutput reports whether the scripts gave the delivery something to send.
func (d *Delivery) HasOutput() bool { return d.Part != NoPart }

// KeySlot is where the message's keys are.
func (m *Message) KeySlot() uint64 {
	if m.Slot != 0 {
		return m.Slot
	}
	return m.ID
}

// LastActive is when the clocks started.
func (m *Message) LastActive() int64 { return max(m.Received, m.Active) }

// Status follows from the outcome and the deliveries that are not replaced.
func (m *Message) Status() Status {
	var seen [len(statusNames)]bool
	seen[m.Outcome] = true
	for i := range m.Deliveries {
		if d := &m.Deliveries[i]; !d.Replaced {
			seen[d.Status] = true
		}
	}
	for _, s := range [...]Status{Pending, Failed, Cleared, Delivered, Filtered} {
		if seen[s] {
			return s
		}
	}
	return Stored
}

// Delivery finds a delivery by destination and number, or returns nil.
func (m *Message) Delivery(destination string, n int) *Delivery {
	for i := range m.Deliveries {
		if d := &m.Deliveries[i]; d.N == n && d.Destination == destination {
			return d
		}
	}
	return nil
}

// Blobs yields each of the message's pointers that is set.
func (m *Message) Blobs() iter.Seq[*Blob] {
	return func(yield func(*Blob) bool) {
		each := func(b *Blob) bool { return b.IsZero() || yield(b) }
		ok := each(&m.Row) && each(&m.Fields) && each(&m.Parts) && each(&m.Error) && each(&m.OutputParts)
		for i := 0; ok && i < len(m.Deliveries); i++ {
			ok = each(&m.Deliveries[i].Parts) && each(&m.Deliveries[i].Error) && each(&m.Deliveries[i].Answer)
		}
	}
}

// AwaitsScripts reports whether the message is still to go through its channel's scripts.
func (m *Message) AwaitsScripts() bool {
	d := m.Delivery(ScriptQueue, 1)
	return d != nil && !d.Replaced
}

// Ancestor is a message that another was made from, by a `channel` destination.
type Ancestor struct {
	ID      uint64 `msgpack:"i" json:"id"`
	Channel string `msgpack:"c" json:"channel"`
}
