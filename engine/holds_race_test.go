package engine_test

import (
	"context"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ebb/archive"
	"ebb/engine"
	"ebb/engine/deletion"
	"ebb/engine/enginetest"
	"ebb/engine/fault"
	"ebb/engine/purge"
	"ebb/engine/records"
	"ebb/engine/search"
	"ebb/engine/sweep"
	"ebb/retention"
)

// holdInterrupter says when a sweep passes each point of one step.
type holdInterrupter struct {
	retention.Store
	step retention.Step
	at   func(point string)
}

func (s holdInterrupter) ListExpiring(ctx context.Context, q retention.Query, after retention.Cursor, limit int) (retention.Page, error) {
	if q.Step == s.step {
		s.at("before listing")
		defer s.at("between list and archive")
	}
	return s.Store.ListExpiring(ctx, q, after, limit)
}

func (s holdInterrupter) ArchiveRows(ctx context.Context, refs []retention.Ref) iter.Seq2[archive.Row, error] {
	return func(yield func(archive.Row, error) bool) {
		s.Store.ArchiveRows(ctx, refs)(func(row archive.Row, err error) bool {
			defer s.at("during the archive")
			return yield(row, err)
		})
		s.at("after the archive")
	}
}

func (s holdInterrupter) ApplyExpiry(ctx context.Context, x retention.Expiry) (retention.Applied, error) {
	s.at("just before the commit")
	return s.Store.ApplyExpiry(ctx, x)
}

func holdThree(p *enginetest.Project) {
	p.Put("adt", enginetest.ADT(1, "north", "M1"), enginetest.ADT(2, "north", "M2"), enginetest.ADT(3, "north", "M3"))
}

func TestAHoldPlacedInsideASweepWins(t *testing.T) {
	t.Parallel()
	for step, rule := range map[retention.Step]string{retention.DeleteRow: "1d", retention.DropContent: "{ content: 1d }"} {
		for _, point := range []string{"before listing", "between list and archive", "during the archive", "after the archive", "just before the commit"} {
			t.Run(string(step)+"/"+point, func(t *testing.T) {
				t.Parallel()
				p := enginetest.New(t, archiveSettings, "adt", enginetest.ADTFields+"retention: "+rule).Open()
				holdThree(p)
				p.Advance(48 * time.Hour)
				var once sync.Once
				report := enginetest.Must(p.Engine.SweepThrough(t.Context(), func(store retention.Store) retention.Store {
					return holdInterrupter{store, step, func(now string) {
						if now == point {
							once.Do(func() { holdPlace(t, p, holdWhere("mrn", "M2")) })
						}
					}}
				}))
				if _, whole := holdStored(t, p); !slices.Equal(whole, []uint64{2}) || report.Held != 1 || report.Deleted+report.ContentDropped != 2 {
					t.Errorf("%v are whole after %+v", whole, report.Totals)
				}
			})
		}
	}
}

func TestAHoldPlacedDuringAHookWinsAndWaitsForIt(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*testing.T, *enginetest.Project) int{
		"sweep": func(t *testing.T, p *enginetest.Project) int { return holdSweep(t, p).Held },
		"purge": func(t *testing.T, p *enginetest.Project) int {
			return purgeNow(t, p, search.Selector{Tenant: "north"}).Held
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := enginetest.New(t, "", "adt", enginetest.ADTFields+"retention: 1d")
			var inFlight atomic.Bool
			var placing sync.WaitGroup
			p.Settings(holdHook(t, p, func() bool {
				inFlight.Store(true)
				defer inFlight.Store(false)
				// The hook ends only once hold add is waiting for it, or has wrongly returned.
				settled, settle := context.WithCancel(t.Context())
				caller := holdCaller("waiting for a deletion that began before the hold", 0, settle)
				placing.Go(func() {
					defer settle()
					enginetest.Must(p.Engine.Service.AddHold(t.Context(), caller, deletion.HoldRequest{Selector: search.Selector{Message: 2}, Reason: "case"}))
					if inFlight.Load() {
						t.Error("hold add returned while the hook was running")
					}
				})
				<-settled.Done()
				return true
			}))
			holdThree(p.Open())
			p.Advance(48 * time.Hour)
			if held := remove(t, p); held != 1 {
				t.Errorf("held is %d", held)
			}
			placing.Wait()
			holdWantStored(t, p, 2)
		})
	}
}

func TestAHoldPlacedDuringAHookKeepsContentAndRecords(t *testing.T) {
	t.Parallel()
	const keyed = "format: json\nfields: { id: id }\nkey: id\n"
	for name, c := range map[string]struct {
		channel string
		remove  func(*testing.T, *enginetest.Project)
	}{
		"the content clock": {"retention: { content: 1d }", func(t *testing.T, p *enginetest.Project) { holdSweep(t, p) }},
		"a drop after delivery": {
			"storage: { content: dropAfterDelivery }\ndestinations: [{ file: { dir: ../../out } }]",
			func(t *testing.T, p *enginetest.Project) {
				p.StartWith(engine.RunOptions{Once: true})
				holdSweep(t, p)
			},
		},
		"a delete by key": {"", func(t *testing.T, p *enginetest.Project) {
			if _, err := p.DeleteRecord(t.Context(), records.RecordRequest{Channel: "r", Key: "a"}); fault.From(err).Code != fault.CodeHeld {
				t.Errorf("got %v", err)
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := enginetest.New(t, "", "r", keyed+c.channel)
			var placing sync.WaitGroup
			var asked atomic.Bool
			p.Settings(holdHook(t, p, func() bool {
				asked.Store(true)
				placed, done := context.WithCancel(t.Context())
				caller := holdCaller("waiting for a deletion that began before the hold", 0, done)
				placing.Go(func() {
					defer done()
					enginetest.Must(p.Engine.Service.AddHold(t.Context(), caller, deletion.HoldRequest{Selector: search.Selector{Message: 1}, Reason: "case"}))
				})
				<-placed.Done()
				return true
			}))
			p.Open().Put("r", `{"id":"a"}`)
			p.Advance(48 * time.Hour)
			c.remove(t, p)
			placing.Wait()
			if _, whole := holdStored(t, p); len(whole) != 1 || !asked.Load() {
				t.Errorf("the hook was asked: %v; the store has the content of %v", asked.Load(), whole)
			}
		})
	}
}

// holdTwiceArchived has messages 1 to 3 in two archives each, the second with no fields, and 4 in the store.
func holdTwiceArchived(t *testing.T, keep string) *enginetest.Project {
	p := enginetest.New(t, "defaults: { retention: { archive: { dir: archive, keep: "+keep+" } } }", "adt", enginetest.ADTFields+"retention: { content: 1d, metadata: 3d }").Open()
	holdThree(p)
	for range 2 {
		p.Advance(48 * time.Hour)
		holdSweep(t, p)
	}
	p.Put("adt", enginetest.ADT(4, "north", "M2"))
	archiveWant(t, p, 1, 1, 2, 2, 3, 3)
	return p
}

func TestAHoldPlacedInsideAPurgeWins(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		after            string
		done             int64
		stored, archived []uint64
		held             string
	}{
		{"searching archives", 1, []uint64{4}, []uint64{2, 2}, "2,4"},
		{"searching archives", 2, []uint64{4}, []uint64{2, 2}, "2,4"},
		{"purging", 1, nil, []uint64{2, 2}, "2"},
		{"rewriting archives", 0, nil, []uint64{2, 2}, "2"},
	} {
		t.Run(c.after, func(t *testing.T) {
			t.Parallel()
			p := holdTwiceArchived(t, "forever")
			caller := holdCaller(c.after, c.done, func() { holdPlace(t, p, holdWhere("mrn", "M2")) })
			result := enginetest.Must(p.Engine.Service.Purge(t.Context(), caller, purge.PurgeRequest{Selector: search.Selector{Tenant: "north"}, Reason: "ticket", Yes: true}))
			if result.Receipt.Held.IDs.String() != c.held || result.Deleted+result.Held != 4 || result.Failed != 0 || !slices.Equal(result.Holds, []uint64{1}) {
				t.Errorf("%+v", result.Receipt)
			}
			holdWantStored(t, p, c.stored...)
			archiveWant(t, p, c.archived...)
			if restored := archiveRestore(t, p, archiveFiles(t, p, "adt")[0]); restored.Restored != 1 {
				t.Errorf("what the hold kept cannot be restored: %+v", restored)
			}
		})
	}
}

func TestAHoldPlacedInsideAPurgeReachesARowThroughItsArchive(t *testing.T) {
	t.Parallel()
	p := purgeEmptied(t, nil)
	caller := holdCaller("searching archives", 1, func() { holdPlace(t, p, holdWhere("mrn", "M2")) })
	result := enginetest.Must(p.Engine.Service.Purge(t.Context(), caller, purge.PurgeRequest{Selector: search.Selector{Tenant: "north"}, Reason: "ticket", Yes: true}))
	if result.Deleted != 2 || result.Held != 1 || result.Failed != 0 {
		t.Errorf("%+v", result)
	}
	holdWantStored(t, p, 2)
	archiveWant(t, p, 2)
}

func TestAHoldPlacedInsideArchiveKeepWins(t *testing.T) {
	t.Parallel()
	p := holdTwiceArchived(t, "10d")
	p.Advance(7 * 24 * time.Hour)
	holdPlace(t, p, search.Selector{Message: 4})
	var hold uint64
	caller := holdCaller("expiring archives", 1, func() { hold = holdPlace(t, p, holdWhere("mrn", "M2")) })
	if report := enginetest.Must(p.Engine.Service.Retention(t.Context(), caller, sweep.RetentionRequest{})); report.Held != 2 || report.ArchivesExpired != 0 {
		t.Errorf("%+v", report)
	}
	archiveWant(t, p, 2, 2)
	holdRelease(t, p, hold)
	if report := holdSweep(t, p); report.ArchivesExpired != 2 {
		t.Errorf("%+v", report)
	}
	archiveWant(t, p)
}
