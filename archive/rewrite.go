package archive

import (
	"errors"
	"io/fs"
	"path/filepath"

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
// file for Tidy.
func Rewrite(path string, keys []Key, newKey Key, keep func(id uint64) bool) (Rewritten, error) {
	// Replacing a link would leave the old rows in the file that it points to.
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return Rewritten{}, err
	}
	result, err := rewrite(localDisk{}, target, keys, newKey, keep)
	if err == nil && result.Deleted && target != path {
		err = Remove(path)
	}
	return result, err
}

func rewrite(disk filesystem, path string, keys []Key, newKey Key, keep func(id uint64) bool) (Rewritten, error) {
	r, err := open(disk, path, keys)
	if err != nil {
		return Rewritten{}, err
	}
	defer r.Close()
	if err := disk.Remove(path + partialSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Rewritten{}, err
	}
	w, err := start(disk, path, r.Header, newKey)
	if err != nil {
		return Rewritten{}, err
	}
	err = copyRows(w, r, keep)
	result := Rewritten{Kept: w.count, Removed: r.count - w.count}
	if err == nil && result.Kept == 0 {
		if err := w.Remove(); err != nil {
			return Rewritten{}, err
		}
		result.Deleted = true
		return result, remove(disk, path)
	}
	if err == nil {
		err = w.seal()
	}
	if err == nil {
		err = w.Verify()
	}
	if err == nil {
		crash.At("rewrite.written")
		err = w.publish()
	}
	if err != nil {
		// Once renamed, the new file is the only copy.
		if w.onDisk != path {
			err = errors.Join(err, w.Remove())
		}
		return Rewritten{}, err
	}
	crash.At("rewrite.renamed")
	return result, nil
}

func copyRows(w *Writer, r *Reader, keep func(id uint64) bool) error {
	for line, err := range r.Lines() {
		if err != nil {
			return err
		}
		if keep != nil && r.Header.Step != AuditStep {
			row, err := decodeRow(line, SkipBodies)
			if err != nil {
				return err
			}
			if !keep(row.ID) {
				continue
			}
		}
		if err := w.AddLine(line); err != nil {
			return err
		}
	}
	return nil
}
