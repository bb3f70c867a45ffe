package clustertest

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"ebb/engine/enginetest"
	"ebb/engine/purge"
	"ebb/engine/search"
	"ebb/engine/sweep"
	"ebb/eventlog/natstest"
)

// carve is what a server's folder and some nodes' folders give away to someone
// with the master key, who has also recorded every key file that was ever sent.
func carve(t *testing.T, c *natstest.Cluster, tap *natstest.Tap, server string, nodes ...*node) *enginetest.Remains {
	opened := t.TempDir()
	for number, versions := range tap.KeyFiles(server) {
		for i, data := range versions {
			if err := os.WriteFile(filepath.Join(opened, fmt.Sprint(number, "-", i)), data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	dirs := []string{opened, c.Dir(server)}
	for _, n := range nodes {
		dirs = append(dirs, n.Path(".ebb"))
	}
	return enginetest.Carve(t, []*age.X25519Identity{nodes[0].key}, dirs...)
}

func TestNothingThatIsGoneCanBeCarvedFromAnyMachine(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), natstest.New(t, 3)
	tap := c.Tap("ebb")
	s := newSite(t, c, "ebb", "", "long", enginetest.ADTFields, "short", enginetest.ADTFields)
	a := s.node().start().awaitActive()
	b := s.node().start().awaitStandby()
	const kept, purged, expired, pending = 1, 2, 3, 4
	text, mrn := func(n int) string { return fmt.Sprintf("CANARY%dX", n) }, func(n int) string { return fmt.Sprintf("MRN%dX", n) }
	for n, channel := range []string{"long", "long", "short", "long"} {
		a.Put(channel, enginetest.ADT(n+1, "north", mrn(n+1)))
	}
	left := map[int]bool{kept: true, purged: true, expired: true, pending: true}
	eventually(t, "each server and the standby have every message", func() bool {
		for _, server := range c.Names {
			r := carve(t, c, tap, server, b)
			for n := range left {
				if !r.Opens(text(n)) || r.Tagged("field", "mrn", mrn(n)) == nil {
					return false
				}
			}
		}
		return true
	})
	check := func(stage string, servers ...string) {
		t.Helper()
		for _, server := range servers {
			r := carve(t, c, tap, server, a, b)
			for n, want := range left {
				if !want && (r.Opens(text(n)) || r.Opens(mrn(n)) || r.Rows[uint64(n)] != nil) || r.InClear(text(n)) != nil || r.InClear(mrn(n)) != nil {
					t.Errorf("%s: %s gives message %d away", stage, server, n)
				}
			}
			// A replica may get the newest seal a moment late, and the standby scrubs in its own time.
			eventually(t, stage+": the survivors open, and only they are tagged", func() bool {
				if r = carve(t, c, tap, server, a, b); !r.Opens(text(kept)) {
					return false
				}
				for n, want := range left {
					if want != (r.Tagged("field", "mrn", mrn(n)) != nil) || want != r.Opens(text(n)) {
						return false
					}
				}
				return true
			})
		}
	}
	purge := func(n int) purge.PurgeResult {
		left[n] = false
		return enginetest.Must(a.Purge(ctx, purge.PurgeRequest{Selector: where("mrn", mrn(n)), Reason: "a request", Yes: true}))
	}
	// On a busy machine a server that is up may be slow to show that it has forgotten.
	settled := func() { eventually(t, "no erasure is pending", func() bool { return !a.alarmed("erasure-pending") }) }

	if result := purge(purged); result.Deleted != 1 {
		t.Fatalf("%+v", result)
	}
	settled()
	check("purge", c.Names...)
	a.SetChannel("short", enginetest.ADTFields+"retention: 1s")
	eventually(t, "the message expires", func() bool { return enginetest.Must(a.Retention(ctx, sweep.RetentionRequest{})).Deleted == 1 })
	left[expired] = false
	settled()
	check("sweep", c.Names...)

	// The election that follows may move the lease, so the standby is away for it. The tap listens through n3.
	b.process.Stop()
	c.Kill("n1")
	result := purge(pending)
	stored := enginetest.Must(a.Receipts(ctx)).Receipts[0]
	if result.Deleted != 1 || result.Complete || stored.Complete || !result.ErasurePending || !result.Receipt.ErasurePending {
		t.Errorf("with a server down: %+v", result)
	}
	report := enginetest.Must(a.Retention(ctx, sweep.RetentionRequest{}))
	if !strings.Contains(report.Line(), "erasure=pending") || !strings.Contains(a.process.Log.String(), "erasure=pending") || !a.alarmed("erasure-pending") {
		t.Errorf("the sweep, its line and status should say that erasure is pending: %+v", report)
	}
	if !carve(t, c, tap, "n1", a).Opens(text(pending)) {
		t.Error("the server that is down should still open the message: the search cannot see it")
	}
	b.start().awaitStandby()
	check("one server down", "n2", "n3")
	c.Start("n1")
	settled()
	check("the server is back", c.Names...)
}

func TestTheNextNodeFinishesAnErasureThatWasCutShort(t *testing.T) {
	t.Parallel()
	for _, point := range []string{"keys.destroyed", "keys.resealed", "keys.unsealed"} {
		t.Run(point, func(t *testing.T) {
			t.Parallel()
			c := natstest.New(t, 1)
			tap, s := c.Tap("ebb"), newSite(t, c, "ebb", "", "adt", enginetest.ADTFields)
			s.ebb = enginetest.Build(t, "crashpoints").With("EBB_CRASH_AT=" + point)
			a := s.node().start().awaitActive()
			s.ebb = enginetest.Build(t)
			b := s.node().start().awaitStandby()
			a.Put("adt", enginetest.ADT(1, "north", "M1"), enginetest.ADT(2, "north", "M2"))
			if _, err := a.Purge(t.Context(), purge.PurgeRequest{Selector: where("mrn", "M2"), Reason: "a request", Yes: true}); err == nil {
				t.Fatal("the node did not stop")
			}
			b.awaitActive()
			eventually(t, "only the survivor opens", func() bool {
				r := carve(t, c, tap, "n1", a, b)
				return r.Opens("CANARY1X") && !r.Opens("CANARY2X") && r.Rows[2] == nil && !b.alarmed("erasure-pending")
			})
			b.must("check")
		})
	}
}

func TestPrunedEntriesLeaveAQuietClustersLogAndLaterBackups(t *testing.T) {
	t.Parallel()
	s := newSite(t, natstest.New(t, 1), "ebb", "defaults: { retention: { metadata: 1s, audit: 1s } }", "adt", enginetest.ADTFields+"retention: forever")
	n, file := s.node().start().awaitActive(), filepath.Join(t.TempDir(), "backup")
	n.Put("adt", enginetest.ADT(1, "north", "M1"))
	eventually(t, "the entry is pruned", func() bool {
		n.must("retention")
		return !strings.Contains(n.must("audit", "export"), `"action":"send"`)
	})
	n.must("backup", file)
	backup := enginetest.Must(age.Decrypt(bytes.NewReader(enginetest.Must(os.ReadFile(file))), s.key))
	text := enginetest.Must(io.ReadAll(backup))
	if !bytes.Contains(text, []byte(`"action":"backup"`)) || bytes.Contains(text, []byte(`"action":"send"`)) {
		t.Error("the backup has a pruned entry, or lacks its own")
	}
	n.process.Stop()
	n.must("check")
	if s.node().start().awaitActive().Count(search.Filter{Text: "CANARY1X"}) != 1 {
		t.Error("the message did not outlive the cut")
	}
}
