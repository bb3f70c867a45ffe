package projections_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

type queried struct {
	*projections.Store
	log *eventlog.Log
	now time.Time
}

func openQueried(t testing.TB) *queried {
	q, dir, quiet := &queried{now: time.UnixMilli(1e12)}, t.TempDir(), slog.New(slog.DiscardHandler)
	var err error
	if q.log, err = eventlog.Open(eventlog.Options{Dir: dir, Log: quiet, Now: func() time.Time { return q.now }}); err != nil {
		t.Fatal(err)
	}
	if q.Store, err = projections.Open(t.Context(), q.log, projections.Options{Dir: dir, Log: quiet}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = q.Close(), q.log.Close() })
	return q
}

type plainRow struct {
	id           uint64
	channel, mrn string
	status       event.Status
	received     int64
}

// fill stores rows over several spans of ids, with rare channels and statuses, and times that sometimes run back.
func (q *queried) fill(t testing.TB, random *rand.Rand, count int) (rows []plainRow) {
	pick := func(common, rare int) int {
		if random.IntN(3000) == 0 {
			return rare
		}
		return random.IntN(common)
	}
	for len(rows) < count {
		err := q.log.Commit(func(tx eventlog.Tx) error {
			for range 1000 {
				id, pair, err := tx.NewMessage()
				if err != nil {
					return err
				}
				r := plainRow{id, fmt.Sprint("c", pick(2, 2)), fmt.Sprint(random.IntN(500)), []event.Status{event.Stored, event.Filtered, event.Failed}[pick(2, 2)], int64(id) + random.Int64N(2000)}
				fields := event.Fields{Values: []event.Field{{Name: "mrn", Values: []string{r.mrn}, Indexed: true}}}
				tx.Add(&event.Received{
					ID: id, Channel: r.channel, Received: r.received, Outcome: r.status,
					Row:    tx.Seal(&pair[keys.Row], id, event.Marshal(&event.Secret{Key: fmt.Sprint(id)})),
					Fields: tx.Seal(&pair[keys.Content], id, event.Marshal(&fields)),
				})
				rows = append(rows, r)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return rows
}

func TestListsAndCountsAgreeWithAPlainScan(t *testing.T) {
	q, random := openQueried(t), rand.New(rand.NewPCG(1, 2))
	rows := q.fill(t, random, 36_000)
	deleted := &event.Deleted{}
	rows = slices.DeleteFunc(rows, func(r plainRow) bool {
		gone := r.id > 8000 && r.id < 17_000 || random.IntN(10) == 0
		if gone {
			deleted.IDs = append(deleted.IDs, r.id)
		}
		return gone
	})
	if err := q.log.Append(deleted); err != nil || q.Flushed() != nil {
		t.Fatal(err)
	}
	for range 150 {
		f, mrn := projections.Filter{OldestFirst: random.IntN(2) == 0}, ""
		sometimes := func(set func()) {
			if random.IntN(3) == 0 {
				set()
			}
		}
		sometimes(func() { f.Channels = []string{fmt.Sprint("c", random.IntN(3))} })
		sometimes(func() { f.Statuses = []event.Status{[]event.Status{event.Stored, event.Failed}[random.IntN(2)]} })
		sometimes(func() { f.Since = 1 + random.Int64N(38_000) })
		sometimes(func() { f.Until = 1 + random.Int64N(38_000) })
		sometimes(func() { f.Before = []uint64{1, 4096, 16384, 32769, 1 + random.Uint64N(40_000)}[random.IntN(5)] })
		sometimes(func() { mrn = fmt.Sprint(random.IntN(500)); f.Tags = []keys.Tag{q.Tags.Field("mrn", mrn)} })

		var want, got []uint64
		for _, r := range rows {
			if (f.Channels == nil || f.Channels[0] == r.channel) && (f.Statuses == nil || f.Statuses[0] == r.status) && (mrn == "" || mrn == r.mrn) &&
				r.received >= f.Since && (f.Until == 0 || r.received <= f.Until) && (f.Before == 0 || r.id < f.Before) {
				want = append(want, r.id)
			}
		}
		if !f.OldestFirst {
			slices.Reverse(want)
		}
		for r, err := range q.Rows(f) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, r.ID)
		}
		if count, err := q.Count(f); err != nil || int(count) != len(want) || !slices.Equal(got, want) {
			t.Fatalf("%+v: listed %d and counted %d (%v), want %d", f, len(got), count, err, len(want))
		}
	}
}

func TestKeysAreFoundWithAndWithoutTheFilter(t *testing.T) {
	q, random := openQueried(t), rand.New(rand.NewPCG(3, 4))
	var rows []plainRow
	for round := range 3 {
		rows = append(rows, q.fill(t, random, 6000)...)
		if err := q.ExpectLookups(round * 2000); err != nil || q.Applied() != nil {
			t.Fatal(err)
		}
		for _, r := range rows {
			if r.id%7 != 0 {
				continue
			}
			if found, err := q.CurrentOf("", q.Tags.Key(r.channel, fmt.Sprint(r.id)), keys.Tag{}); err != nil || found == nil || found.ID != r.id {
				t.Fatalf("round %d: key %d gave %v, %v", round, r.id, found, err)
			}
		}
		if found, err := q.CurrentOf("", q.Tags.Key("c0", "none"), keys.Tag{}); found != nil || err != nil {
			t.Fatalf("round %d: an unknown key gave %v, %v", round, found, err)
		}
	}
}

func TestAuditQueriesAgreeWithAPlainScan(t *testing.T) {
	q, random := openQueried(t), rand.New(rand.NewPCG(5, 6))
	actions := []audit.Action{audit.View, audit.Search, audit.RetentionDelete}
	var entries []audit.Entry
	err := q.log.Commit(func(tx eventlog.Tx) error {
		for range 2000 {
			q.now = q.now.Add(time.Duration(random.IntN(30)-10) * time.Millisecond)
			e := audit.Entry{At: q.now, Action: actions[random.IntN(3)], Actor: []string{"a", "ab"}[random.IntN(2)], Outcome: audit.OK, Detail: audit.Detail{}}
			if first := 1 + random.Uint64N(4000); e.Action == audit.RetentionDelete {
				e.Detail[audit.KeyIDs] = audit.IDs(audit.Ranges{{First: first, Last: first + 40}, {First: first + 900, Last: first + 2100}})
			} else {
				e.Message, e.Detail[audit.KeyTags] = first, audit.List(fmt.Sprint(random.IntN(20)))
			}
			e.ID = tx.Audit(e)
			entries = append(entries, e)
		}
		tx.Add(&event.AuditPruned{Through: 300})
		return nil
	})
	if err != nil || q.FlushedAll() != nil {
		t.Fatal(err)
	}
	for range 300 {
		var f projections.EntryFilter
		for _, set := range []func(){
			func() { f.Action = string(actions[random.IntN(3)]) },
			func() { f.Actor = "a" },
			func() { f.Message = 1 + random.Uint64N(6000) },
			func() { f.Tags = []string{fmt.Sprint(random.IntN(20))} },
			func() { f.Since = 1e12 + random.Int64N(9000) },
			func() { f.Until = 1e12 + random.Int64N(9000) },
			func() { f.Before = 1 + random.Uint64N(2100) },
		} {
			if random.IntN(4) == 0 {
				set()
			}
		}
		var want, got []uint64
		for _, e := range slices.Backward(entries[300:]) {
			ids, _ := e.Detail.IDs()
			if at := e.At.UnixMilli(); len(want) < 50 && (f.Action == "" || f.Action == string(e.Action)) && (f.Actor == "" || f.Actor == e.Actor) &&
				(f.Message == 0 || f.Message == e.Message || ids.Contains(f.Message)) && (f.Tags == nil || slices.Equal(f.Tags, e.Detail.Tags())) &&
				at >= f.Since && (f.Until == 0 || at <= f.Until) && (f.Before == 0 || e.ID < f.Before) {
				want = append(want, e.ID)
			}
		}
		found, err := q.Entries(f, 50)
		for _, e := range found {
			got = append(got, e.ID)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("%+v: got %v (%v), want %v", f, got, err, want)
		}
	}
}

// BenchmarkEntries times the audit index on a million entries.
func BenchmarkEntries(b *testing.B) {
	q, random := openQueried(b), rand.New(rand.NewPCG(7, 8))
	for range 1000 {
		err := q.log.Commit(func(tx eventlog.Tx) error {
			for range 1000 {
				q.now = q.now.Add(time.Second)
				tx.Audit(audit.Entry{
					Action: audit.Actions()[random.IntN(3)], Actor: fmt.Sprint("user", random.IntN(50)), Outcome: audit.OK, Channel: "c",
					Message: 1 + random.Uint64N(1e6), Detail: audit.Detail{audit.KeyTags: audit.List(fmt.Sprint(random.IntN(50_000)))},
				})
			}
			return nil
		})
		if err != nil {
			b.Fatal(err)
		}
	}
	if err := q.FlushedAll(); err != nil {
		b.Fatal(err)
	}
	for name, f := range map[string]projections.EntryFilter{
		"newest": {}, "message": {Message: 77}, "patient": {Tags: []string{"77"}}, "oldest day": {Until: 1e12 + 864e5},
		"actor and action": {Actor: "user7", Action: string(audit.View)}, "nothing": {Actor: "user7", Action: string(audit.Purge)},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := q.Entries(f, 50); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkApply times rows from the commit to the file.
func BenchmarkApply(b *testing.B) {
	q := openQueried(b)
	q.fill(b, rand.New(rand.NewPCG(9, 10)), b.N)
	if err := q.Flushed(); err != nil {
		b.Fatal(err)
	}
}
