package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ebb/archive"
)

// draft is a batch's archive while it is still a partial file.
type draft struct {
	ArchivedFile
	writer *archive.Writer
	// rest is the messages that did not fit, and taken counts the others.
	rest  []Ref
	taken int
	// failed counts the messages that could not be read or written.
	failed int
	err    error
}

// write puts as many of refs as fit in a new draft. It changes nothing of the sweep, so it can run beside it.
func (s *sweep) write(ctx context.Context, q Query, refs []Ref) *draft {
	w, err := archive.NewWriter(ctx, s.Archive.store(), q.Channel, string(q.Step), s.Archive.Key())
	if err != nil {
		return &draft{err: withCode(CodeArchiveWrite, err)}
	}
	d := &draft{ArchivedFile: ArchivedFile{Channel: q.Channel, Step: q.Step, File: w.Name()}, writer: w}
	d.err = s.fill(ctx, d, refs)
	d.taken = len(refs) - len(d.rest)
	return d
}

// fill streams rows into a draft until it is full. A ref that is neither written
// nor in rest has changed, and is left for the next sweep.
func (s *sweep) fill(ctx context.Context, d *draft, refs []Ref) error {
	waiting := make(map[uint64]Ref, len(refs))
	for _, ref := range refs {
		waiting[ref.ID] = ref
	}
	leftOut := func(err error) bool {
		fault, ok := errors.AsType[*archive.RowError](err)
		if ok {
			s.Log.Warn("retention-failed", "channel", d.Channel, "message", fault.ID, "error", fault)
			d.failed++
			delete(waiting, fault.ID)
		}
		return ok
	}
	for row, err := range s.store.ArchiveRows(ctx, refs) {
		if leftOut(err) {
			continue
		} else if err != nil {
			return withCode(CodeStore, err)
		}
		ref, ok := waiting[row.ID]
		if !ok {
			return withCode(CodeStore, fmt.Errorf("the store gave message %d twice, or unasked", row.ID))
		}
		if err := d.writer.TryAdd(row); leftOut(err) {
			continue
		} else if err != nil {
			return withCode(CodeArchiveWrite, err)
		}
		delete(waiting, row.ID)
		d.Refs = append(d.Refs, ref)
		if d.writer.Size() >= s.batchBytes {
			d.rest = slices.DeleteFunc(slices.Clone(refs), func(r Ref) bool {
				_, waits := waiting[r.ID]
				return !waits
			})
			break
		}
	}
	return nil
}

func (d *draft) remove() error {
	if d.writer == nil {
		return nil
	}
	return withCode(CodeArchiveWrite, d.writer.Remove())
}
