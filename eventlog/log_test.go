package eventlog

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"filippo.io/age"

	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

func testOptions(t testing.TB) Options {
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	ring := keys.Ring{Current: "k", Identities: map[string]*age.X25519Identity{"k": identity}}
	return Options{Dir: filepath.Join(t.TempDir(), "data"), Ring: ring, Log: slog.New(slog.DiscardHandler), Now: time.Now}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// resume opens a log as the projections would, and returns the messages in it.
func resume(t testing.TB, options Options) (*Log, []*event.Received) {
	t.Helper()
	l, err := Open(options)
	must(t, err)
	head := Head{NextID: 1, NextSlot: keys.FirstExtra}
	var messages []*event.Received
	_, err = l.Replay(event.Position{}, func(c *event.Commit) error {
		head.Position = c.End
		for _, e := range c.Events {
			if m, ok := e.(*event.Received); ok {
				m.Parts.Seq, head.NextID = c.Seq, m.ID+1
				messages = append(messages, m)
			}
		}
		return nil
	})
	must(t, err)
	must(t, l.Resume(head, func(*event.Commit) {}))
	return l, messages
}

func put(l *Log, body []byte) (id uint64, err error) {
	err = l.Commit(func(tx Tx) (err error) {
		var pair keys.Pair
		id, pair, err = tx.NewMessage()
		tx.Add(&event.Received{ID: id, Channel: "c", Parts: tx.Seal(&pair[keys.Content], id, body)})
		return err
	})
	return id, err
}

func body(t testing.TB, l *Log, m *event.Received) []byte {
	t.Helper()
	sealed, err := l.Read(m.Parts)
	must(t, err)
	key, err := l.Keys.Get(m.ID, keys.Content)
	must(t, err)
	plain, err := key.Open(m.ID, sealed)
	must(t, err)
	return plain
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(b)
	return b
}

func TestCommitsSurviveARestartWhateverTheirSize(t *testing.T) {
	options := testOptions(t)
	l, _ := resume(t, options)
	var mu sync.Mutex
	want := map[uint64][]byte{}
	var senders sync.WaitGroup
	for _, size := range []int{1, 100, 1000, 70_000, partSize - 60, partSize, 2*partSize + 5} {
		senders.Go(func() {
			for range max(1, min(50, 1<<20/size)) {
				id, err := put(l, noise(size))
				if err != nil {
					t.Error(err)
				}
				mu.Lock()
				want[id] = noise(size)
				mu.Unlock()
			}
		})
	}
	senders.Wait()
	must(t, l.Close())

	l, messages := resume(t, options)
	defer l.Close()
	if len(messages) != len(want) {
		t.Fatalf("%d messages, want %d", len(messages), len(want))
	}
	for i, m := range messages {
		if m.ID != uint64(i+1) || !bytes.Equal(body(t, l, m), want[m.ID]) {
			t.Errorf("message %d at place %d is not what was committed", m.ID, i)
		}
	}
}

func TestAFailedBuildLeavesNothing(t *testing.T) {
	l, _ := resume(t, testOptions(t))
	defer l.Close()
	refused := errors.New("refused")
	err := l.Commit(func(tx Tx) error {
		_, _, _ = tx.NewMessage()
		tx.Audit(audit.Entry{Action: audit.View})
		return refused
	})
	if id, _ := put(l, []byte("x")); !errors.Is(err, refused) || id != 1 || l.head.Audit.ID != 0 {
		t.Errorf("error %v, next id %d, audit head %d", err, id, l.head.Audit.ID)
	}
}

func TestTheFolderIsLockedAndNeedsItsMasterKey(t *testing.T) {
	options := testOptions(t)
	l, _ := resume(t, options)
	if _, err := Open(options); !errors.Is(err, ErrLocked) {
		t.Errorf("a second Open: %v", err)
	}
	must(t, l.Close())

	var missing *keys.MissingMasterError
	for _, ring := range []keys.Ring{{}, testOptions(t).Ring} {
		options.Ring = ring
		if _, err := Open(options); !errors.As(err, &missing) || missing.ID != "k" || missing.Wrong != (ring.Current != "") {
			t.Errorf("Open without the key: %v", err)
		}
	}
}

func TestTruncateRemovesWholeBlocks(t *testing.T) {
	options := testOptions(t)
	l, _ := resume(t, options)
	for range 20 {
		_, err := put(l, noise(1<<20))
		must(t, err)
	}
	before, _ := l.Size()
	cut, err := l.NextCut(0)
	must(t, err)
	must(t, l.Truncate(cut))
	if after, _ := l.Size(); cut < 2 || after > before-6<<20 {
		t.Fatalf("cut at %d took the log from %d to %d bytes", cut, before, after)
	}
	must(t, l.Close())
	l, messages := resume(t, options)
	defer l.Close()
	if messages[0].ID != cut || !bytes.Equal(body(t, l, messages[0]), noise(1<<20)) {
		t.Errorf("the log starts at message %d, want %d", messages[0].ID, cut)
	}
	if id, err := put(l, []byte("x")); id != 21 {
		t.Errorf("next id %d, %v", id, err)
	}
}

func TestDamageIsNamedAndLeftAsItIs(t *testing.T) {
	flip := func(at func(size int) int) func([]byte) []byte {
		return func(b []byte) []byte { b[at(len(b))] ^= 4; return b }
	}
	for name, test := range map[string]struct {
		change  func([]byte) []byte
		unclean bool
		want    string // in the error; "" if the log opens
	}{
		"a bit in the middle":        {flip(func(n int) int { return n / 2 }), false, "checksum"},
		"a bit in a length":          {flip(func(int) int { return 1 }), true, "checksum"},
		"a bit in the last record":   {flip(func(n int) int { return n - 20 }), true, "checksum"},
		"a cut after a clean stop":   {func(b []byte) []byte { return b[:len(b)-9] }, false, "when it was closed"},
		"a write that a crash cut":   {func(b []byte) []byte { return b[:len(b)-9] }, true, ""},
		"a write that ends in zeros": {func(b []byte) []byte { clear(b[len(b)-30:]); return b }, true, ""},
	} {
		t.Run(name, func(t *testing.T) {
			options := testOptions(t)
			l, _ := resume(t, options)
			for i := range 5 {
				_, err := put(l, fmt.Append(nil, "body ", i))
				must(t, err)
			}
			path := l.streams.(*embedded).blocks[eventStream].path(1)
			must(t, l.Close())
			data, err := os.ReadFile(path)
			must(t, err)
			data = test.change(data)
			must(t, os.WriteFile(path, data, 0o600))
			if test.unclean {
				must(t, os.Remove(filepath.Join(options.Dir, stoppedFile)))
			}

			if test.want != "" {
				_, err := Open(options)
				if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), test.want) || !bytes.Equal(after, data) {
					t.Fatalf("Open: %v; block unchanged: %v", err, bytes.Equal(after, data))
				}
				return
			}
			l, messages := resume(t, options)
			defer l.Close()
			if _, err := os.Stat(l.TornTail); err != nil || len(messages) != 4 {
				t.Fatalf("%d messages; torn tail %q", len(messages), l.TornTail)
			}
			if _, err := l.Keys.Get(5, keys.Content); !errors.Is(err, keys.ErrGone) {
				t.Errorf("the torn message's key: %v", err)
			}
			if id, err := put(l, []byte("again")); id != 5 || err != nil {
				t.Errorf("next id %d, %v", id, err)
			}
		})
	}
}

func BenchmarkCommit(b *testing.B) {
	for _, senders := range []int{1, 64} {
		b.Run(fmt.Sprint(senders), func(b *testing.B) {
			l, _ := resume(b, testOptions(b))
			defer l.Close()
			data := noise(700)
			_, _ = put(l, data)
			b.ResetTimer()
			var wg sync.WaitGroup
			for range senders {
				wg.Go(func() {
					for range b.N/senders + 1 {
						_, _ = put(l, data)
					}
				})
			}
			wg.Wait()
		})
	}
}
