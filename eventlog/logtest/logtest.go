// Package logtest owns the rig that the tests of the log and its back ends share.
package logtest

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"filippo.io/age"

	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/eventlog/natstest"
)

// Rig is a cluster, and the master key of the nodes on it.
type Rig struct {
	*natstest.Cluster
	t    testing.TB
	Ring keys.Ring
}

// NewRig starts a cluster.
func NewRig(t testing.TB, size int, edits ...string) *Rig {
	return &Rig{natstest.New(t, size, edits...), t, Options(t).Ring}
}

// Options are those of a new node, with a folder of its own.
func (r *Rig) Options(name string) eventlog.Options {
	return eventlog.Options{
		Dir: filepath.Join(r.t.TempDir(), "data"), Ring: r.Ring, Log: slog.New(slog.DiscardHandler), Now: time.Now,
		Cluster: &eventlog.Cluster{URLs: r.URLs, Replicas: len(r.URLs), Name: name},
	}
}

// Node is a log and, for projections, the bodies that it could read as their commits came.
type Node struct {
	*eventlog.Log
	Head   eventlog.Head
	mu     sync.Mutex
	Bodies map[uint64]string
	Order  []*event.Received
}

// Open opens a log, and closes it at the end of the test.
func Open(t testing.TB, options eventlog.Options) *Node {
	t.Helper()
	l, err := eventlog.Open(options)
	Must(t, err)
	n := &Node{
		Log: l, Head: eventlog.Head{NextID: 1, NextSlot: keys.FirstExtra},
		Bodies: map[uint64]string{},
	}
	t.Cleanup(func() { _ = n.Close() })
	return n
}

// Lead follows until the node is the active one.
func (n *Node) Lead(ctx context.Context) error {
	apply := func(c *event.Commit) error {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.Head.Position = c.End
		for _, e := range c.Events {
			m, ok := e.(*event.Received)
			if !ok {
				continue
			}
			m.Parts.Seq = c.Seq
			n.Head.NextID = m.ID + 1
			n.Order = append(n.Order, m)
			key, err := n.Keys.Get(m.ID, keys.Content)
			if keys.IsLost(err) {
				continue
			} else if err != nil {
				return err
			}
			plain, err := key.Open(m.ID, c.Bytes(m.Parts))
			if err != nil {
				return fmt.Errorf("message %d: %w", m.ID, err)
			}
			n.Bodies[m.ID] = string(plain)
		}
		return nil
	}
	if _, err := n.Replay(n.Head.Position, apply); err != nil {
		return err
	}
	if err := n.Follow(ctx, n.Head.Position, apply); err != nil {
		return err
	}
	return n.Resume(n.Head, func(*event.Commit) {})
}

// Active opens a log and has it take commits.
func Active(t testing.TB, options eventlog.Options) *Node {
	t.Helper()
	n := Open(t, options)
	Must(t, n.Lead(t.Context()))
	return n
}

// StandBy leads in the background, and gives the outcome.
func (n *Node) StandBy(t *testing.T) <-chan error {
	done := make(chan error, 1)
	go func() { done <- n.Lead(t.Context()) }()
	return done
}

// Has reports whether the node has read a message.
func (n *Node) Has(id uint64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.Bodies[id] != ""
}

// PutMany commits count messages at once, and returns the last id.
func PutMany(t testing.TB, l *eventlog.Log, count int) (id uint64) {
	t.Helper()
	Must(t, l.Commit(func(tx eventlog.Tx) (err error) {
		for range count {
			var pair keys.Pair
			if id, pair, err = tx.NewMessage(); err != nil {
				return err
			}
			tx.Add(&event.Received{
				ID: id, Channel: "c", Parts: tx.Seal(&pair[keys.Content], id, fmt.Append(nil, "body ", id)),
			})
		}
		return nil
	}))
	return id
}

// Options are those of an embedded log in a new folder, with a master key.
func Options(t testing.TB) eventlog.Options {
	identity, err := age.GenerateX25519Identity()
	Must(t, err)
	ring := keys.Ring{Current: "k", Identities: map[string]*age.X25519Identity{"k": identity}}
	return eventlog.Options{
		Dir: filepath.Join(t.TempDir(), "data"), Ring: ring, Log: slog.New(slog.DiscardHandler), Now: time.Now,
	}
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Put commits one message.
func Put(l *eventlog.Log, body []byte) (id uint64, err error) {
	err = l.Commit(func(tx eventlog.Tx) (err error) {
		var pair keys.Pair
		id, pair, err = tx.NewMessage()
		tx.Add(&event.Received{ID: id, Channel: "c", Parts: tx.Seal(&pair[keys.Content], id, body)})
		return err
	})
	return id, err
}

// Body reads a message back.
func Body(t testing.TB, l *eventlog.Log, m *event.Received) []byte {
	t.Helper()
	sealed, err := l.Read(m.Parts)
	Must(t, err)
	key, err := l.Keys.Get(m.ID, keys.Content)
	Must(t, err)
	plain, err := key.Open(m.ID, sealed)
	Must(t, err)
	return plain
}

// Noise returns bytes that depend only on their number.
func Noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(b)
	return b
}

// RelayEntries adds entries to AUDIT.
func RelayEntries(t testing.TB, l *eventlog.Log, n int) {
	t.Helper()
	last, err := l.Relayed()
	Must(t, err)
	for id := last; id < last+uint64(n); id++ {
		line, _ := audit.Seal(audit.Entry{Action: audit.View, At: time.Now()}, audit.Head{ID: id}, l.Root.Signing)
		Must(t, l.Relay(line))
	}
}

// Resume is Active for a test that needs only the log, and the messages that were in it.
func Resume(t testing.TB, options eventlog.Options) (*eventlog.Log, []*event.Received) {
	t.Helper()
	n := Active(t, options)
	return n.Log, n.Order
}
