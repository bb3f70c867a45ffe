package eventlog

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/eventlog/natstest"
)

// rig is a cluster, and the master key of the nodes on it.
type rig struct {
	*natstest.Cluster
	t    testing.TB
	ring keys.Ring
}

func newRig(t testing.TB, size int, edits ...string) *rig {
	return &rig{natstest.New(t, size, edits...), t, testOptions(t).Ring}
}

// options are those of a new node, with a folder of its own.
func (r *rig) options(name string) Options {
	return Options{
		Dir: filepath.Join(r.t.TempDir(), "data"), Ring: r.ring, Log: slog.New(slog.DiscardHandler), Now: time.Now,
		Cluster: &Cluster{URLs: r.URLs, Replicas: len(r.URLs), Name: name},
	}
}

// node is a log and, for projections, the bodies that it could read as their commits came.
type node struct {
	*Log
	head   Head
	mu     sync.Mutex
	bodies map[uint64]string
	order  []*event.Received
	close  func() error
}

func openNode(t testing.TB, options Options) *node {
	t.Helper()
	l, err := Open(options)
	must(t, err)
	n := &node{Log: l, head: Head{NextID: 1, NextSlot: keys.FirstExtra}, bodies: map[uint64]string{}, close: sync.OnceValue(l.Close)}
	t.Cleanup(func() { _ = n.close() })
	return n
}

// lead follows until the node is the active one.
func (n *node) lead(ctx context.Context) error {
	apply := func(c *event.Commit) error {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.head.Position = c.End
		for _, e := range c.Events {
			m, ok := e.(*event.Received)
			if !ok {
				continue
			}
			m.Parts.Seq, n.head.NextID, n.order = c.Seq, m.ID+1, append(n.order, m)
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
			n.bodies[m.ID] = string(plain)
		}
		return nil
	}
	if _, err := n.Replay(n.head.Position, apply); err != nil {
		return err
	}
	if err := n.Follow(ctx, n.head.Position, apply); err != nil {
		return err
	}
	return n.Resume(n.head, func(*event.Commit) {})
}

func activeNode(t testing.TB, options Options) *node {
	t.Helper()
	n := openNode(t, options)
	must(t, n.lead(t.Context()))
	return n
}

// standBy leads in the background, and gives the outcome.
func (n *node) standBy(t *testing.T) <-chan error {
	done := make(chan error, 1)
	go func() { done <- n.lead(t.Context()) }()
	return done
}

func (n *node) has(id uint64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.bodies[id] != ""
}

// putMany commits count messages at once, and returns the last id.
func putMany(t testing.TB, l *Log, count int) (id uint64) {
	t.Helper()
	must(t, l.Commit(func(tx Tx) (err error) {
		for range count {
			var pair keys.Pair
			if id, pair, err = tx.NewMessage(); err != nil {
				return err
			}
			tx.Add(&event.Received{ID: id, Channel: "c", Parts: tx.Seal(&pair[keys.Content], id, fmt.Append(nil, "body ", id))})
		}
		return nil
	}))
	return id
}
