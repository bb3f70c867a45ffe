package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ebb/archive"
	"ebb/eventlog/crash"
)

// batch takes the step for as many of refs as fit in one archive, and returns the rest.
//
//  1. Read each message as it stands.
//  2. Write it to a partial file, and flush that.
//  3. Rename the file, and flush its folder.
//  4. Read it back.
//  5. Write its audit entry.
//  6. Only then change the messages, in one transaction.
//
// A stop before 6 leaves every message in place, to be archived again.
func (s *sweep) batch(ctx context.Context, q Query, refs []Ref, report *ChannelReport) (rest []Ref, err error) {
	err = s.locked(ctx, func(ctx context.Context) error {
		expiry := Expiry{Channel: q.Channel, Step: q.Step, Refs: refs}
		if s.Archive != nil {
			var file ArchivedFile
			if file, rest, err = s.archive(ctx, q, refs, report); err != nil || len(file.Refs) == 0 {
				return err
			}
			report.Archived += len(file.Refs)
			report.Archives++
			expiry.Refs, expiry.Archive = file.Refs, file.File
		}
		// After an error the archive stays: the transaction may have landed.
		applied, err := s.store.ApplyExpiry(ctx, expiry)
		report.add(q.Step, applied)
		if err == nil {
			crash.At("archive.6")
		}
		return err
	})
	return rest, err
}

// archive is steps 1 to 5. It leaves a file only if they all succeed.
func (s *sweep) archive(
	ctx context.Context, q Query, refs []Ref, report *ChannelReport,
) (file ArchivedFile, rest []Ref, err error) {
	w, err := archive.NewWriter(ctx, s.Archive.store(), q.Channel, string(q.Step), s.Archive.Key())
	if err != nil {
		return file, nil, withCode(CodeArchiveWrite, err)
	}
	file = ArchivedFile{Channel: q.Channel, Step: q.Step, File: w.Name()}
	file.Refs, rest, err = s.fill(ctx, w, refs, report)
	if err == nil && len(file.Refs) > 0 {
		err = s.finish(ctx, w, file)
	}
	if err != nil || len(file.Refs) == 0 {
		return ArchivedFile{}, nil, errors.Join(err, withCode(CodeArchiveWrite, w.Remove()))
	}
	return file, rest, nil
}

// fill streams rows into w until it is full. A ref that is neither written
// nor in rest has changed, and is left for the next sweep.
func (s *sweep) fill(ctx context.Context, w *archive.Writer, refs []Ref, report *ChannelReport) (written, rest []Ref, err error) {
	waiting := make(map[uint64]Ref, len(refs))
	for _, ref := range refs {
		waiting[ref.ID] = ref
	}
	leftOut := func(err error) bool {
		fault, ok := errors.AsType[*archive.RowError](err)
		if ok {
			s.Log.Warn("retention-failed", "channel", report.Name, "message", fault.ID, "error", fault)
			report.Failed++
			delete(waiting, fault.ID)
		}
		return ok
	}
	for row, err := range s.store.ArchiveRows(ctx, refs) {
		if leftOut(err) {
			continue
		} else if err != nil {
			return nil, nil, withCode(CodeStore, err)
		}
		ref, ok := waiting[row.ID]
		if !ok {
			return nil, nil, withCode(CodeStore, fmt.Errorf("the store gave message %d twice, or unasked", row.ID))
		}
		if err := w.TryAdd(row); leftOut(err) {
			continue
		} else if err != nil {
			return nil, nil, withCode(CodeArchiveWrite, err)
		}
		delete(waiting, row.ID)
		written = append(written, ref)
		if w.Size() >= s.batchBytes {
			return written, slices.DeleteFunc(slices.Clone(refs), func(r Ref) bool {
				_, waits := waiting[r.ID]
				return !waits
			}), nil
		}
	}
	return written, nil, nil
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
