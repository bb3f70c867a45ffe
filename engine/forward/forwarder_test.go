package forward

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"ebb/eventlog/audit"
)

var testKey = ed25519.NewKeyFromSeed(make([]byte, 32))

// store is an audit log and one cursor, in memory.
type store struct {
	mu       sync.Mutex
	lines    [][]byte
	head     audit.Head
	grown    chan struct{}
	cursor   atomic.Uint64
	readOnly atomic.Bool
}

func newStore(n int) *store {
	s := &store{grown: make(chan struct{})}
	for range n {
		s.add("")
	}
	return s
}

func (s *store) add(reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := audit.Entry{At: time.UnixMilli(1799054102481), Actor: "ops", Action: audit.Hold, Outcome: audit.OK, Detail: audit.Detail{"reason": audit.Text(reason)}}
	line, head := audit.Seal(e, s.head, testKey)
	s.lines, s.head = append(s.lines, line), head
	close(s.grown)
	s.grown = make(chan struct{})
}

func (s *store) text() string { return string(bytes.Join(s.lines, []byte("\n"))) + "\n" }

func (s *store) After(_ context.Context, id uint64, limit int) ([][]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lines[id:min(int(id)+limit, len(s.lines))], nil
}

func (s *store) Wait(ctx context.Context, id uint64) error {
	s.mu.Lock()
	head, grown := s.head, s.grown
	s.mu.Unlock()
	if head.ID > id {
		return nil
	}
	select {
	case <-grown:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *store) Load(context.Context) (uint64, error) { return s.cursor.Load(), nil }

func (s *store) Save(ctx context.Context, id uint64) error {
	if s.readOnly.Load() {
		return errors.New("disk full")
	}
	if ctx.Err() == nil {
		s.cursor.Store(id)
	}
	return ctx.Err()
}

var quick = Options{MinBackoff: 5 * time.Millisecond, MaxBackoff: 20 * time.Millisecond, Settle: 40 * time.Millisecond}

// run starts a Forwarder, and returns it with a function that stops it.
func run(t *testing.T, s *store, target Target, options Options) (*Forwarder, func()) {
	f := New("test", s, s, target, options)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { f.Run(ctx) })
	stop := func() { cancel(); running.Wait() }
	t.Cleanup(func() { stop(); f.Close() })
	return f, stop
}

func drain(t *testing.T, s *store, target Target, options Options) error {
	f := New("test", s, s, target, options)
	defer f.Close()
	return f.Drain(t.Context())
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

func wantCode(t *testing.T, err error, code string) {
	t.Helper()
	if e, ok := errors.AsType[*Error](err); !ok || e.Code != code || strings.Contains(e.Message, "SECRET") {
		t.Errorf("got %#v, want code %s and no secret", err, code)
	}
}

func TestRetriesBackOffAndRepeatNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := newStore(3), time.Now()
		var got []uint64
		tries := 0
		f, stop := run(t, s, Each(func(_ context.Context, line []byte) error {
			if audit.LineID(line) == 2 && time.Since(start) < time.Minute {
				tries++
				return errors.New("SECRET")
			}
			got = append(got, audit.LineID(line))
			return nil
		}), Options{})
		time.Sleep(30 * time.Second)
		if state := f.State(); state.Cursor != 1 || state.Code != CodeFailed || !state.FailingSince.Equal(start) || strings.Contains(state.Error, "SECRET") {
			t.Errorf("while failing: %+v", state)
		}
		time.Sleep(41 * time.Second)
		s.add("")
		synctest.Wait()
		stop()
		if !slices.Equal(got, []uint64{1, 2, 3, 4}) || tries != 12 || f.State() != (State{Name: "test", Cursor: 4}) {
			t.Errorf("got %v after %d failed tries, %+v", got, tries, f.State())
		}
	})
}

func TestStopKeepsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, calls := newStore(100), 0
		f, stop := run(t, s, Each(func(context.Context, []byte) error {
			calls++
			time.Sleep(300 * time.Millisecond)
			return nil
		}), Options{})
		synctest.Wait()
		stop()
		if s.cursor.Load() != 4 {
			t.Errorf("stopped at %d", s.cursor.Load())
		}
		if err := f.Drain(t.Context()); err != nil || calls != 100 || s.cursor.Load() != 100 {
			t.Errorf("%d calls, cursor %d, %v", calls, s.cursor.Load(), err)
		}
	})
}
