// Package storetest owns the tests that every retention.Store must pass.
package storetest

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"ebb/archive"
	"ebb/retention"
)

// Subject is a store, with the means to arrange and inspect its rows. Each
// call takes effect before it returns.
type Subject interface {
	retention.Store
	// Add stores the row as it is, times and all, under an id of the store's choosing.
	Add(row archive.Row) (id uint64)
	Get(id uint64) (row archive.Row, found bool)
	// Touch changes the row in any way that gives it a new version.
	Touch(id uint64)
	// Hold places a hold on one message.
	Hold(id uint64) (release func())
}

// ArchiveRecorder is a Subject that must hear of an archive before an Expiry names it.
type ArchiveRecorder interface {
	Archived(context.Context, retention.ArchivedFile) error
}

// Run tests a store. open makes an empty one for each subtest.
func Run(t *testing.T, open func(*testing.T) Subject) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { c.run(&fixture{T: t, Subject: open(t), now: time.Now().Truncate(time.Second)}) })
	}
}

const (
	channel = "records"
	day     = 24 * time.Hour
)

var threeClocks = retention.Rule{Block: true, Content: 7 * retention.Day, Metadata: 90 * retention.Day, Failed: 180 * retention.Day}

type fixture struct {
	*testing.T
	Subject
	now   time.Time
	added int
}

// add stores a message with one delivery, last active that many days ago.
func (f *fixture) add(status retention.Status, days int, edits ...func(*archive.Row)) uint64 {
	f.added++
	at := f.ago(days)
	body, output := fmt.Appendf(nil, `{"n":%d}`, f.added), fmt.Appendf(nil, `{"out":%d}`, f.added)
	row := archive.Row{
		Channel: channel, Format: "json", Status: string(status), Received: at, LastActive: at,
		Size: int64(len(body)), Generation: 1, Body: body, Outputs: [][]byte{output},
		Deliveries: []archive.Delivery{{Destination: "out", Generation: 1, Status: string(status), Attempts: 1, LastAttempt: at, Body: output}},
	}
	for _, edit := range edits {
		edit(&row)
	}
	return f.Add(row)
}

func (f *fixture) ago(days int) time.Time { return f.now.Add(-time.Duration(days) * day) }

func (f *fixture) contentDropped(row *archive.Row) {
	row.ContentDropped, row.Body, row.Outputs, row.Deliveries[0].Body = row.LastActive, nil, nil, nil
}

func (f *fixture) query(rule retention.Rule, step retention.Step) retention.Query {
	return retention.Query{Channel: channel, Rule: rule, Step: step, Now: f.now}
}

// list reads every page, and calls each, if given, between two.
func (f *fixture) list(q retention.Query, limit int, each func([]retention.Ref)) (refs []retention.Ref, held int) {
	f.Helper()
	var after retention.Cursor
	for {
		page, err := f.ListExpiring(f.Context(), q, after, limit)
		f.must(err)
		if len(page.Due) > limit {
			f.Fatalf("a page has %d messages, over the limit of %d", len(page.Due), limit)
		}
		refs, held = append(refs, page.Due...), held+page.Held
		if each != nil && len(page.Due) > 0 {
			each(page.Due)
		}
		if !page.More {
			return refs, held
		}
		if bytes.Equal(page.Next, after) || len(refs)+held > f.added {
			f.Fatal("the cursor does not move past what was listed")
		}
		after = page.Next
	}
}

// expect checks that a listing and a count agree on exactly these messages.
func (f *fixture) expect(q retention.Query, wantHeld int, want ...uint64) []retention.Ref {
	f.Helper()
	refs, held := f.list(q, 2, nil)
	if got := ids(refs); !slices.Equal(got, slices.Sorted(slices.Values(want))) || held != wantHeld {
		f.Fatalf("step %s lists %v and %d held, want %v and %d held", q.Step, got, held, want, wantHeld)
	}
	count, err := f.CountExpiring(f.Context(), q)
	f.must(err)
	if want := (retention.Count{Messages: len(want), Deliveries: len(want), Held: wantHeld}); count != want {
		f.Fatalf("step %s counts %+v, want %+v", q.Step, count, want)
	}
	return refs
}

func (f *fixture) apply(step retention.Step, refs []retention.Ref, want retention.Applied) {
	f.Helper()
	got, err := f.ApplyExpiry(f.Context(), retention.Expiry{Channel: channel, Step: step, Refs: refs})
	f.must(err)
	if got != want {
		f.Fatalf("step %s applied %+v, want %+v", step, got, want)
	}
}

func (f *fixture) whole(id uint64) {
	f.Helper()
	if row, found := f.Get(id); !found || len(row.Body) == 0 {
		f.Fatalf("message %d should be whole: found %v, with a body of %d bytes", id, found, len(row.Body))
	}
}

func (f *fixture) gone(id uint64) {
	f.Helper()
	if _, found := f.Get(id); found {
		f.Fatalf("message %d should be gone", id)
	}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func ids(refs []retention.Ref) (ids []uint64) {
	for _, ref := range refs {
		ids = append(ids, ref.ID)
	}
	slices.Sort(ids)
	return ids
}
