package retention

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"ebb/archive"
	"ebb/eventlog/crash"
)

// With Archive.Overlap, the lock is held for up to overlapBatches in a row, while they are smaller than overlapBytes.
const (
	overlapBatches = 8
	overlapBytes   = 16 << 20
)

// step passes over the listing once, so what is held or fails is met only once.
func (s *sweep) step(ctx context.Context, q Query, report *ChannelReport) error {
	due := &listing{store: s.store, query: q, report: report}
	for {
		refs, err := due.next(ctx)
		if err != nil || len(refs) == 0 {
			return err
		}
		err = s.locked(ctx, func(lasting context.Context) error {
			if s.Archive == nil {
				return s.apply(lasting, Expiry{Channel: q.Channel, Step: q.Step, Refs: refs}, len(refs), report)
			}
			return s.archiveBatches(ctx, due, refs)
		})
		if err != nil {
			return err
		}
		s.Progress(s.done)
	}
}

// archiveBatches takes the step for a batch and, with Archive.Overlap, for some after it. For each batch:
//
//  1. Read each message as it stands.
//  2. Write it to a partial file, and flush that.
//  3. Rename the file, and flush its folder.
//  4. Read it back.
//  5. Write its audit entry.
//  6. Only then change the messages, in one transaction.
//
// A stop before 6 leaves every message in place, to be archived again. The next batch may be read and written while
// this one is flushed and finished, and its file stays partial until then. When ctx ends, no further batch is finished.
func (s *sweep) archiveBatches(ctx context.Context, due *listing, refs []Ref) error {
	lasting := context.WithoutCancel(ctx)
	current := s.write(lasting, due.query, refs)
	for n := 1; ; n++ {
		due.putBack(current.rest)
		var listErr error
		refs = nil
		if n < overlapBatches && s.mayOverlap(current) {
			refs, listErr = due.next(ctx)
		}
		if len(refs) == 0 {
			return cmp.Or(s.complete(lasting, current, due.report), listErr)
		}
		var next *draft
		var writing sync.WaitGroup
		writing.Go(func() { next = s.write(lasting, due.query, refs) })
		err := s.complete(lasting, current, due.report)
		writing.Wait()
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return errors.Join(err, next.remove())
		}
		current = next
	}
}

func (s *sweep) mayOverlap(current *draft) bool {
	small := current.err == nil && current.writer.Size() < overlapBytes
	return small && s.Archive.Overlap != nil && s.Archive.Overlap(current.Channel)
}

// complete takes a draft through the rest of the steps. It leaves a file only if those up to 5 succeed.
func (s *sweep) complete(ctx context.Context, d *draft, report *ChannelReport) error {
	report.Failed += d.failed
	err := d.err
	if err == nil && len(d.Refs) > 0 {
		err = s.finish(ctx, d.writer, d.ArchivedFile)
	}
	if err != nil || len(d.Refs) == 0 {
		return errors.Join(err, d.remove())
	}
	report.Archived += len(d.Refs)
	report.Archives++
	// After an error the archive stays: the transaction may have landed.
	return s.apply(ctx, Expiry{Channel: d.Channel, Step: d.Step, Refs: d.Refs, Archive: d.File}, d.taken, report)
}

// apply is step 6, for a batch that was made from a number of listed messages.
func (s *sweep) apply(ctx context.Context, expiry Expiry, listed int, report *ChannelReport) error {
	applied, err := s.store.ApplyExpiry(ctx, expiry)
	report.add(expiry.Step, applied)
	if err != nil {
		return err
	}
	crash.At("archive.6")
	s.done += listed
	return nil
}

func (s *sweep) finish(ctx context.Context, w *archive.Writer, file ArchivedFile) error {
	crash.At("archive.1")
	// Finish passes the crash points of steps 2 and 3.
	if err := w.Finish(); err != nil {
		return withCode(CodeArchiveWrite, err)
	}
	if err := w.Verify(); err != nil {
		return withCode(CodeArchiveVerify, err)
	}
	crash.At("archive.4")
	if s.Archive.Archived != nil {
		if err := s.Archive.Archived(ctx, file); err != nil {
			return withCode(CodeArchiveAudit, err)
		}
	}
	crash.At("archive.5")
	return nil
}
