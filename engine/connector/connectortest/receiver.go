// Package connectortest owns what the tests of connectors share: a Receiver in memory, and certificates.
package connectortest

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ebb/engine/connector"
	"ebb/engine/format/formats"
)

// Receiver keeps what a source hands over, with the source's log and alarms.
type Receiver struct {
	// Before, if set, sees each batch first; its error is the answer, and nothing is stored.
	Before func(connector.Batch) error
	// After, if set, sees each batch once it is stored; its error stands for a stop at that moment.
	After func(connector.Batch) error
	// Reply, if set, gives the reply to each message.
	Reply func(id uint64) *connector.Reply

	mu       sync.Mutex
	messages []string
	batches  int
	cursors  map[string]connector.Cursor
	alarms   map[string]string
	log      bytes.Buffer
}

// Options aims a source at r.
func (r *Receiver) Options(format string, maxMessage int64) connector.SourceOptions {
	return connector.SourceOptions{
		Format: formats.Named(format), MaxMessage: maxMessage, Receiver: r,
		Alarm: r.SetAlarm, Log: slog.New(slog.NewTextHandler(r, nil)),
	}
}

// Receive stores the batch. A message that starts with "junk" counts as one that does not parse.
func (r *Receiver) Receive(_ context.Context, b connector.Batch) (connector.Receipt, error) {
	if r.Before != nil {
		if err := r.Before(b); err != nil {
			return connector.Receipt{}, err
		}
	}
	receipt := r.store(b)
	if r.After != nil {
		return receipt, r.After(b)
	}
	return receipt, nil
}

func (r *Receiver) store(b connector.Batch) (receipt connector.Receipt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.batches++
	for i, m := range b.Messages {
		r.messages = append(r.messages, string(m))
		receipt.IDs = append(receipt.IDs, uint64(len(r.messages)))
		if r.Reply != nil {
			receipt.Replies = append(receipt.Replies, r.Reply(receipt.IDs[i]))
		}
		if bytes.HasPrefix(m, []byte("junk")) {
			if receipt.Unparsed == nil {
				receipt.Unparsed = make([]string, len(b.Messages))
			}
			receipt.Unparsed[i] = "it does not start with MSH"
		}
	}
	if r.cursors == nil {
		r.cursors = map[string]connector.Cursor{}
	}
	for _, cursor := range b.Cursors {
		r.cursors[cursor.Name] = cursor
	}
	return receipt
}

func locked[T any](r *Receiver, read func() T) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return read()
}

// Cursor returns a stored cursor.
func (r *Receiver) Cursor(name string) (connector.Cursor, error) {
	return locked(r, func() connector.Cursor { return r.cursors[name] }), nil
}

// Fingerprint has no key.
func (*Receiver) Fingerprint(text string) int { return int(crc32.ChecksumIEEE([]byte(text))) + 1 }

// Forget drops cursors.
func (r *Receiver) Forget(identities []string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, identity := range identities {
		delete(r.cursors, identity)
	}
	return nil
}

// ForgetOthers drops all other cursors.
func (r *Receiver) ForgetOthers(identities []string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.cursors, func(identity string, _ connector.Cursor) bool { return !slices.Contains(identities, identity) })
	return nil
}

// SetAlarm is a connector.Alarm.
func (r *Receiver) SetAlarm(code, message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.alarms == nil {
		r.alarms = map[string]string{}
	}
	r.alarms[code] = message
	if message == "" {
		delete(r.alarms, code)
	}
}

// Write takes the log.
func (r *Receiver) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

// Messages returns what is stored, in order.
func (r *Receiver) Messages() []string {
	return locked(r, func() []string { return slices.Clone(r.messages) })
}

// Batches counts the batches stored.
func (r *Receiver) Batches() int { return locked(r, func() int { return r.batches }) }

// Cursors counts the cursors that are stored.
func (r *Receiver) Cursors() int { return locked(r, func() int { return len(r.cursors) }) }

// Alarms returns the standing alarms by code.
func (r *Receiver) Alarms() map[string]string {
	return locked(r, func() map[string]string { return maps.Clone(r.alarms) })
}

// Log returns what was logged.
func (r *Receiver) Log() string { return locked(r, r.log.String) }

// Want fails the test unless exactly these messages are stored.
func (r *Receiver) Want(t testing.TB, want ...string) {
	t.Helper()
	if got := r.Messages(); !slices.Equal(got, want) {
		t.Fatalf("stored %d messages, want %d:\n got %.600s\nwant %.600s", len(got), len(want), fmt.Sprintf("%q", got),
			fmt.Sprintf("%q", want))
	}
}

// Message is a small HL7 message with the given control id, and any further segments.
func Message(id string, segments ...string) string {
	head := []string{`MSH|^~\&|WARD|NORTH|EBB|SOUTH|20240301120000||ADT^A01|` + id + `|P|2.5`, "PID|1||4711||Tern^Ada"}
	return strings.Join(append(head, segments...), "\r") + "\r"
}

// Run runs a source until the test ends, or until stop, which waits for it.
func Run(t testing.TB, s connector.Source) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- s.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
		s.Close()
	})
	t.Cleanup(stop)
	return stop
}

// Eventually waits for a condition, long enough for a busy machine.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

// Deliveries numbers bodies as messages 1, 2, and so on.
func Deliveries(bodies ...string) []connector.Delivery {
	deliveries := make([]connector.Delivery, len(bodies))
	for i, body := range bodies {
		deliveries[i] = connector.Delivery{Message: uint64(i + 1), N: 1, Body: []byte(body)}
	}
	return deliveries
}

// Send delivers bodies and returns every outcome that was committed.
func Send(t testing.TB, d connector.Destination, bodies ...string) (all []connector.Outcome) {
	t.Helper()
	err := d.Send(t.Context(), Deliveries(bodies...), func(outcomes []connector.Outcome) error {
		if len(outcomes) > d.Window() {
			t.Errorf("%d deliveries were uncommitted, past the window of %d", len(outcomes), d.Window())
		}
		all = append(all, outcomes...)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// WantStatuses fails the test unless the outcomes have exactly these statuses.
func WantStatuses(t testing.TB, got []connector.Outcome, want ...connector.Status) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(o connector.Outcome, s connector.Status) bool { return o.Status == s }) {
		t.Fatalf("outcomes %+v, want statuses %v", got, want)
	}
}
