package pipeline

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"ebb/engine/fault"
	"ebb/engine/lookup"
	"ebb/engine/project"
	"ebb/engine/script"
	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// Generation is what became of a body before delivery.
type Generation struct {
	Outcome event.Status
	Failure Failure
	// Parts is each distinct output, after the body if the two are stored together.
	Parts      [][]byte
	Outputs    []int // of the channel's transform
	Deliveries []event.Delivery
	Errors     []string // of each delivery, if any has one
	Meta       []byte
	// Lookups is what the scripts were told, and Reply what they gave ctx.reply.
	Lookups   []event.Lookup
	Reply     []byte
	ReplyHead *event.Answer
}

// Failure has a summary that is safe to log, and a text that may quote the message.
type Failure struct{ Code, Summary, Text string }

// FailureOf says why a run ended in err.
func FailureOf(err error) Failure {
	if e, ok := errors.AsType[*lookup.Error](err); ok {
		return Failure{"lookup-" + strings.TrimPrefix(e.Code, "lookup-"), e.Error(), e.Full()}
	}
	e, ok := errors.AsType[*script.Error](err)
	switch {
	case !ok:
		return Failure{fault.CodeTransform, "the script failed", err.Error()}
	case e.Kind == script.Rejected:
		return Failure{fault.CodeRejected, "a script rejected it", e.Reason}
	}
	return Failure{fault.CodeTransform, e.Summary(), e.Full()}
}

// FailedGeneration is that of a message that reaches no destination.
func FailedGeneration(body []byte, f Failure) Generation {
	return Generation{Outcome: event.Failed, Failure: f, Parts: [][]byte{body}}
}

// WaitingGeneration is that of a message that is stored before its scripts run. It is
// awaited if whoever stores it also runs them, so that the queue's worker leaves it.
func WaitingGeneration(body []byte, awaited bool) Generation {
	waiting := event.Delivery{Destination: event.ScriptQueue, N: 1, Status: event.Pending, Awaited: awaited}
	return Generation{Parts: [][]byte{body}, Deliveries: []event.Delivery{waiting}}
}

// Part returns the index of an output among the parts, adding it if it is new.
func (g *Generation) Part(output []byte) int {
	// Bounded, so that a transform with thousands of outputs does not cost their square.
	if i := slices.IndexFunc(g.Parts[:min(len(g.Parts), 8)], func(p []byte) bool { return bytes.Equal(p, output) }); i >= 0 {
		return i
	}
	g.Parts = append(g.Parts, output)
	return len(g.Parts) - 1
}

// add appends a delivery, numbered after the last one to its destination.
func (g *Generation) add(d event.Delivery) {
	d.N = 1
	for _, earlier := range slices.Backward(g.Deliveries) {
		if earlier.Destination == d.Destination {
			d.N = earlier.N + 1
			break
		}
	}
	g.Deliveries = append(g.Deliveries, d)
}

// addFailed appends a delivery whose own script failed.
func (g *Generation) addFailed(destination string, f Failure) {
	g.Errors = append(g.Errors, make([]string, len(g.Deliveries)-len(g.Errors))...)
	g.Errors = append(g.Errors, cmp.Or(f.Text, f.Summary))
	g.add(event.FailedDelivery(destination, f.Code))
}

// NoteIn keeps among a message's fields what the scripts noted, saw and replied.
func (g *Generation) NoteIn(s *project.Schema, fields *event.Fields) {
	s.Note(fields, g.Meta)
	fields.Lookups, fields.Reply, fields.ReplyHead = g.Lookups, g.Reply, g.ReplyHead
}

// Seal puts the generation's error texts in a commit, and returns the message's.
func (g *Generation) Seal(tx eventlog.Tx, key *keys.Key, id uint64) event.Blob {
	for i, text := range g.Errors {
		g.Deliveries[i].Error = tx.Seal(key, id, []byte(text))
	}
	return tx.Seal(key, id, []byte(g.Failure.Text))
}
