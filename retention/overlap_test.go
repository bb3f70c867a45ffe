package retention_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"ebb/archive"
	. "ebb/retention"
)

func overlappingRig(t *testing.T, messages int) *rig {
	r := newRig(t)
	r.Archive.Overlap = func(string) bool { return true }
	r.add(messages, "a", Delivered, 100)
	return r
}

func TestOverlappingBatchesArchiveEachMessageOnceAndInOrder(t *testing.T) {
	t.Parallel()
	const messages = 10*BatchSize + 7
	r := overlappingRig(t, messages)
	secondBegun := make(chan struct{})
	r.onRow = func(row archive.Row) error {
		if row.ID == BatchSize+1 {
			close(secondBegun)
		}
		return nil
	}
	r.onAudit = func(ArchivedFile) error {
		<-secondBegun
		return nil
	}
	report := r.sweep()
	var ids []uint64
	for _, file := range r.files {
		for row, err := range archive.Scan(r.Archive.Dir+"/"+file.File, []archive.Key{r.key}, archive.SkipBodies) {
			ids = append(ids, must(row, err).ID)
		}
	}
	if report.Deleted != messages || len(ids) != messages || !slices.IsSorted(ids) || len(r.onDisk("a")) != 11 {
		t.Errorf("%d deleted, %d archived, in %v", report.Deleted, len(ids), r.onDisk("a"))
	}
}

func TestABatchThatFailsOrIsStoppedLeavesNoFileOfTheNext(t *testing.T) {
	t.Parallel()
	for _, failure := range []error{errors.New("the log is full"), nil} {
		r := overlappingRig(t, 4*BatchSize)
		ctx, stop := context.WithCancel(t.Context())
		want := 1
		r.onAudit = func(ArchivedFile) error {
			if len(r.files) < 2 {
				return nil
			}
			if failure == nil {
				want = 2
				stop()
			}
			return failure
		}
		report, _ := Sweep(ctx, r, r.Options)
		stop()
		if report.Deleted != want*BatchSize || len(r.onDisk("a")) != want {
			t.Errorf("with %v: %d deleted, and the files are %v", failure, report.Deleted, r.onDisk("a"))
		}
	}
}
