package engine

import (
	"bytes"
	"context"
	"errors"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"ebb/engine/deletion"
	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// lagContext runs a step of a test the first time that it is asked whether it has ended.
type lagContext struct {
	context.Context
	step func()
}

func (c lagContext) Err() error {
	c.step()
	return nil
}

func lagAt(step func()) context.Context { return lagContext{context.Background(), sync.OnceFunc(step)} }

// LagProjections keeps commits from being applied until release is called, as a rebuild does.
func (e *Engine) LagProjections() (release func()) {
	if err := e.store.FlushedAll(); err != nil {
		panic(err)
	}
	if err := e.Service.Relay(context.Background()); err != nil {
		panic(err)
	}
	stalled, released := make(chan struct{}), make(chan struct{})
	go func() { _ = e.store.Rebuild(lagAt(func() { close(stalled); <-released }), nil) }()
	<-stalled
	return func() { close(released) }
}

func lagEngine(t *testing.T) *specimen {
	s := newSpecimen(t)
	e, err := Open(context.Background(), s.dir, Options{})
	s.must(err)
	s.e = e
	s.must(e.Service.RecordConfig(e.settings.Current(), nil))
	return s
}

// lagMessage commits a message of a mebibyte whose deliveries all point at its body.
func lagMessage(s *specimen, deliveries int) (id uint64) {
	s.must(s.e.log.Commit(func(tx eventlog.Tx) (err error) {
		var pair keys.Pair
		id, pair, err = tx.NewMessage()
		m := &event.Received{ID: id, Channel: "kept", Received: time.Now().UnixMilli()}
		m.Row = tx.Seal(&pair[keys.Row], id, event.Marshal(&event.Secret{Tenant: "north"}))
		m.Parts = tx.Seal(&pair[keys.Content], id, make([]byte, 1<<20))
		for n := range deliveries {
			m.Deliveries = append(m.Deliveries, event.Delivery{Destination: "out", N: n + 1, Status: event.Delivered, Parts: m.Parts})
		}
		tx.Add(m)
		return err
	}))
	return id
}

// lagFill commits more than a block of dead bytes.
func lagFill(s *specimen) {
	for range 10 {
		s.must(s.e.log.Commit(func(tx eventlog.Tx) error {
			tx.Copy(make([]byte, 1<<20))
			tx.Add(&event.Forwarded{Name: "filler"})
			return nil
		}))
	}
}

func TestCompactionKeepsMessagesThatAreNotYetApplied(t *testing.T) {
	t.Parallel()
	s := lagEngine(t)
	e := s.e
	lagFill(s)
	var ids []uint64
	cut, err := e.Service.CompactStep(lagAt(func() {
		release := e.LagProjections()
		for range 10 {
			ids = append(ids, lagMessage(s, 0))
		}
		time.AfterFunc(300*time.Millisecond, release)
	}), e.log.Landed())
	if err != nil || cut == 0 || len(ids) == 0 {
		t.Fatalf("cut at %d with %d messages: %v", cut, len(ids), err)
	}
	s.must(e.store.Rebuild(t.Context(), nil))
	for _, id := range ids {
		if row, err := e.store.Row(id); row == nil {
			t.Errorf("message %d is lost: %v", id, err)
		} else if _, err := e.store.Secret(row); err != nil {
			t.Errorf("message %d: %v", id, err)
		}
	}
}

func TestCompactionReadsASharedBlobOnce(t *testing.T) {
	t.Parallel()
	s := lagEngine(t)
	id := lagMessage(s, 20)
	s.must(s.e.store.Applied())
	born, err := s.e.Service.BornBefore([]uint64{id}, s.e.log.Landed()+1)
	s.must(err)
	copied, err := s.e.Service.Carry(t.Context(), born)
	if err != nil || copied>>20 != 1 {
		t.Fatalf("read %d bytes to carry a mebibyte: %v", copied, err)
	}
	s.must(s.e.store.Applied())
	row, err := s.e.store.Row(id)
	s.must(err)
	if row.BaseSeq != s.e.log.Landed() || row.Deliveries[19].Parts != row.Parts {
		t.Errorf("born in %d, with blobs %v and %v", row.BaseSeq, row.Parts, row.Deliveries[19].Parts)
	}
}

func TestLagWaitForDerivationEndsWithItsContext(t *testing.T) {
	t.Parallel()
	e := lagEngine(t).e
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	err := e.deleter.Exclusive(func() error {
		return errors.Join(e.log.Append(&event.Defined{Channel: "kept"}), e.store.Applied(), e.settings.AwaitDerived(ctx, ""))
	})
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the wait ended with %v", err)
	}
}

// lagRelay runs a step of a test while entries are being relayed, which compaction does just before its checkpoint.
type lagRelay struct {
	context.Context
	step func()
}

func (c lagRelay) Err() error {
	if bytes.Contains(debug.Stack(), []byte("(*Auditor).Relay")) {
		c.step()
	}
	return nil
}

func TestCompactionDestroysTheKeyOfAHoldReleasedMeanwhile(t *testing.T) {
	t.Parallel()
	s := lagEngine(t)
	e, held := s.e, event.Held{ID: 1}
	s.must(e.log.Commit(func(tx eventlog.Tx) (err error) {
		held.Selector, err = deletion.SealSelector(tx, event.Selector{Tenant: "north"})
		tx.Add(new(held))
		return err
	}))
	lagFill(s)
	release := sync.OnceFunc(func() { s.must(e.log.Append(&event.Released{ID: held.ID})) })
	_, err := e.Service.CompactStep(lagRelay{t.Context(), release}, e.log.Landed())
	s.must(errors.Join(err, e.store.Rebuild(t.Context(), nil), e.store.Erase()))
	if _, err := e.store.Selector(held.Selector); !errors.Is(err, keys.ErrGone) {
		t.Errorf("opening the selector gave %v", err)
	}
}
