package eventlog

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"filippo.io/age"

	"ebb/eventlog/keys"
)

func TestACluster(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3)

	t.Run("two nodes start at once, and one stands by", func(t *testing.T) {
		var logs [2]*node
		var both sync.WaitGroup
		for i := range logs {
			options := r.options("pair")
			both.Go(func() { logs[i] = openNode(t, options) })
		}
		if both.Wait(); t.Failed() {
			return
		}
		active, standby := logs[0], logs[1]
		if !active.Root.Signing.Equal(standby.Root.Signing) {
			t.Fatal("the nodes have different root keys")
		}
		must(t, active.lead(t.Context()))
		led := standby.standBy(t)
		// Each round needs keys that the standby's copy lacks.
		var last uint64
		for range 4 {
			last = putMany(t, active.Log, 3000)
			eventually(t, "the standby has read it", func() bool { return standby.has(last) })
		}
		relayEntries(t, active.Log, 3)

		gone := []keys.Erasure{{Slot: last, Whole: true}}
		for _, err := range []error{standby.Keys.Destroy(gone), standby.Truncate(2), standby.Leading(t.Context()), standby.Resume(Head{}, nil)} {
			if !errors.Is(err, ErrStandby) {
				t.Errorf("a change by the standby: %v", err)
			}
		}
		must(t, active.Keys.Destroy(gone))
		eventually(t, "the standby sees the key gone", func() bool { return standby.Keys.Destroy(gone) == nil })

		must(t, active.close())
		must(t, <-led)
		if id, err := put(standby.Log, []byte("x")); err != nil || id != last+1 || standby.Unclean() || len(standby.bodies) != int(last) {
			t.Errorf("next id %d, %v; unclean %v; %d bodies", id, err, standby.Unclean(), len(standby.bodies))
		}
		relayEntries(t, standby.Log, 2)
		must(t, standby.PruneAudit(1))
		lines := 0
		must(t, standby.AuditLines(0, func([]byte) error { lines++; return nil }))
		if lines != 4 {
			t.Errorf("%d entries, want 4", lines)
		}
	})

	t.Run("large commits, truncation and a new master key", func(t *testing.T) {
		options := r.options("large")
		n := activeNode(t, options)
		for _, size := range []int{partSize, partSize, 2*partSize + 5, 10} {
			_, err := put(n.Log, noise(size))
			must(t, err)
		}
		cut, err := n.NextCut(0)
		must(t, err)
		must(t, n.Truncate(cut))
		identity, _ := age.GenerateX25519Identity()
		next := keys.Ring{Current: "new", Identities: map[string]*age.X25519Identity{"new": identity}}
		must(t, n.Keys.Use(keys.Ring{Current: "new", Identities: map[string]*age.X25519Identity{"new": identity, "k": r.ring.Identities["k"]}}))
		_, err = n.Keys.Rewrap(t.Context(), func(int, int) {})
		must(t, errors.Join(err, n.close()))

		if _, err := Open(options); !errors.As(err, new(*keys.MissingMasterError)) {
			t.Errorf("Open with the old master key: %v", err)
		}
		options.Ring = next
		n = activeNode(t, options)
		if first, _, _ := n.Bounds(); cut < 3 || first != cut || !bytes.Equal(body(t, n.Log, n.order[len(n.order)-2]), noise(2*partSize+5)) {
			t.Errorf("the log starts at %d after a cut at %d, or a body differs", first, cut)
		}
	})

	t.Run("a store moves to the cluster and back", func(t *testing.T) {
		options := testOptions(t)
		options.Ring = r.ring
		l, _ := resume(t, options)
		for range 10 {
			_, err := put(l, noise(1<<20))
			must(t, err)
		}
		relayEntries(t, l, 3)
		cut, err := l.NextCut(0)
		must(t, errors.Join(err, l.Truncate(cut), l.Close()))
		back := options
		back.Dir = testOptions(t).Dir
		n := activeNode(t, options)
		for _, to := range []Options{r.options("moved"), back} {
			var backup bytes.Buffer
			n.head.Audit.ID = 3
			must(t, errors.Join(n.Backup(t.Context(), &backup, r.ring, n.head, func() {}), n.close()))
			restoration, err := Restore(t.Context(), to, &backup)
			must(t, err)
			must(t, errors.Join(restoration.Finish(t.Context()), restoration.Close()))
			n = activeNode(t, to)
			if relayed, _ := n.Relayed(); relayed != 3 || n.order[0].ID != cut || n.bodies[10] != string(noise(1<<20)) {
				t.Fatalf("%d entries; the first message is %d, want %d; or a body differs", relayed, n.order[0].ID, cut)
			}
		}
	})

	t.Run("a folder keeps to its log", func(t *testing.T) {
		mine, local := r.options("mine"), testOptions(t)
		must(t, openNode(t, mine).close())
		must(t, openNode(t, local).close())
		lookalike := newRig(t, 1).options("mine").Cluster
		for name, test := range map[string]struct {
			dir     string
			cluster *Cluster
		}{
			"embedded to cluster": {local.Dir, mine.Cluster}, "cluster to embedded": {mine.Dir, nil},
			"another name": {mine.Dir, r.options("other").Cluster}, "another cluster": {mine.Dir, lookalike},
		} {
			options := mine
			options.Dir, options.Cluster = test.dir, test.cluster
			if _, err := Open(options); !errors.Is(err, ErrOtherLog) {
				t.Errorf("%s: %v", name, err)
			}
		}
	})

	t.Run("a stream that expires records is refused", func(t *testing.T) {
		options := r.options("aged")
		must(t, openNode(t, options).close())
		ctx, cancel := context.WithTimeout(t.Context(), outage)
		defer cancel()
		stream, err := r.JS.Stream(ctx, "aged_EVENTS")
		must(t, err)
		config := stream.CachedInfo().Config
		config.MaxAge = time.Hour
		_, err = r.JS.UpdateStream(ctx, config)
		must(t, err)
		if _, err := Open(options); err == nil || !strings.Contains(err.Error(), "aged_EVENTS: max_age") {
			t.Errorf("Open: %v", err)
		}
	})
}

func TestServerSettingsThatBreakAPromiseAreNamed(t *testing.T) {
	t.Parallel()
	for setting, edit := range map[string][]string{
		"jetstream.sync_interval": {"sync_interval: always", ""},
		"max_payload":             {"max_payload: 8MB", ""},
	} {
		_, err := Open(newRig(t, 1, edit...).options("ebb"))
		if refused, ok := errors.AsType[*SettingError](err); !ok || refused.Setting != setting {
			t.Errorf("without %s: %v", setting, err)
		}
	}
	r := newRig(t, 1)
	options := r.options("ebb")
	options.Cluster.Replicas = 3
	if _, err := Open(options); err == nil || !strings.Contains(err.Error(), "log.replicas") {
		t.Errorf("three replicas on one server: %v", err)
	}
	n := activeNode(t, r.options("ebb"))
	if err := n.Keys.Destroy([]keys.Erasure{{Slot: putMany(t, n.Log, 2)}}); err != nil || n.ErasurePending() {
		t.Errorf("erasing on one server: %v; pending %v", err, n.ErasurePending())
	}
}

func BenchmarkClusterCommit(b *testing.B) {
	n, data := activeNode(b, newRig(b, 3).options("ebb")), noise(700)
	for name, senders := range map[string]int{"1": 1, "64": 64} {
		b.Run(name, func(b *testing.B) {
			var all sync.WaitGroup
			for range senders {
				all.Go(func() {
					for range b.N/senders + 1 {
						_, _ = put(n.Log, data)
					}
				})
			}
			all.Wait()
		})
	}
}
