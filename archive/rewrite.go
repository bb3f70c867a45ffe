package archive

import (
	"context"
	"errors"

	"ebb/eventlog/crash"
)

// Rewritten says what Rewrite did.
type Rewritten struct {
	// Kept and Removed count rows.
	Kept, Removed int
	// Deleted is set if no row was left, so that the file is gone.
	Deleted bool
}

// Rewrite seals an archive anew under newKey, with the rows that keep accepts.
// A nil keep accepts all, and audit entries always stay. Kept lines, the name
// and the header's created time do not change.
//
// The old file is verified to its end and the new one is read back before one
// replaces the other. So a stop leaves either, whole, and perhaps a partial
// file for RemoveDrafts.
func (f File) Rewrite(ctx context.Context, keys []Key, newKey Key, keep func(id uint64) bool) (Rewritten, error) {
	r, err := f.Open(ctx, keys)
	if err != nil {
		return Rewritten{}, err
	}
	defer r.Close()
	var index *Index
	if keep == nil {
		index = f.Index(ctx, keys)
	}
	draft, err := f.Store.Replace(ctx, f.Name)
	if err != nil {
		return Rewritten{}, err
	}
	w, err := start(ctx, f, draft, r.Header, newKey)
	if err != nil {
		return Rewritten{}, err
	}
	if err := copyRows(w, r, keep); err != nil {
		return Rewritten{}, errors.Join(err, w.discard())
	}
	result := Rewritten{Kept: w.count, Removed: r.count - w.count, Deleted: w.count == 0}
	if result.Deleted {
		if err := w.discard(); err != nil {
			return Rewritten{}, err
		}
		return result, f.Delete(ctx)
	}
	err = w.seal()
	if err == nil {
		err = w.verify(draft.Open)
	}
	if err == nil {
		crash.At("rewrite.written")
		err = f.publishAnew(ctx, draft)
	}
	if err != nil {
		return Rewritten{}, errors.Join(err, w.discard())
	}
	crash.At("rewrite.renamed")
	if index != nil {
		return result, f.WriteIndex(ctx, newKey, index)
	}
	return result, nil
}

// Empty replaces an archive with one that has its header and no rows.
func (f File) Empty(ctx context.Context, keys []Key, newKey Key) error {
	header, err := f.Header(ctx, keys)
	if err != nil {
		return err
	}
	draft, err := f.Store.Replace(ctx, f.Name)
	if err != nil {
		return err
	}
	w, err := start(ctx, f, draft, header, newKey)
	if err != nil {
		return err
	}
	if err = w.seal(); err == nil {
		err = f.publishAnew(ctx, draft)
	}
	return errors.Join(err, w.discard())
}

// publishAnew puts a draft in the archive's place. The index goes first, since it knows of rows that are going.
func (f File) publishAnew(ctx context.Context, draft Draft) error {
	if err := f.deleteIndex(ctx); err != nil {
		return err
	}
	return draft.Publish()
}

// Delete removes an archive for good, with its index.
func (f File) Delete(ctx context.Context) error {
	if err := f.deleteIndex(ctx); err != nil {
		return err
	}
	return f.Store.Delete(ctx, f.Name)
}

func copyRows(w *Writer, r *Reader, keep func(id uint64) bool) error {
	for line, err := range r.Lines() {
		if err != nil {
			return err
		}
		if keep != nil && r.Header.Step != AuditStep {
			id, err := idOf(line)
			if err != nil {
				return err
			}
			if !keep(id) {
				continue
			}
		}
		if err := w.AddLine(line); err != nil {
			return err
		}
	}
	return nil
}
