package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/config"
	"ebb/engine/connection/database"
	"ebb/engine/deletion"
	"ebb/engine/place/bucket"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Files is a column that names a file for each row.
type Files struct {
	Column string
	bucket.Location
}

func readFiles(v config.Value) *Files {
	if !v.Present() {
		return nil
	}
	b := v.Block("column", "connection", "dir")
	return &Files{Column: b.Get("column").Required("audio_key").Text(), Location: bucket.ReadLocation(b)}
}

// fileOf returns the file that a row names, or "".
func (s *Settings) fileOf(values database.Row) string {
	if s.Files == nil {
		return ""
	}
	return values[len(s.Fields)].Text
}

const (
	badFileName = "a row's file is not named by a plain path inside `dir`: write it as a/b, with no `.`, `..` or extra slash"
	namesFolder = "a row's file column names a folder: make it name a file, or remove the folder"
)

// withoutFolders leaves out the rows whose file is a folder. Once such a row was gone, nothing would say which folder
// is still to be removed.
func (w *worker) withoutFolders(ctx context.Context, going []*candidate, t *tally) []*candidate {
	var names []string
	for _, c := range going {
		if name := w.settings.fileOf(c.Values); name != "" {
			names = append(names, name)
		}
	}
	if len(names) == 0 || w.reason == "" { // a pass that only counts rows does not look at files
		return going
	}
	folders := w.settings.Files.Folders(ctx, names)
	rest := slices.DeleteFunc(going, func(c *candidate) bool { return folders[w.settings.fileOf(c.Values)] })
	t.fail(len(going)-len(rest), namesFolder)
	return rest
}

// isPlainPath is false for a name that could reach outside its folder, that is a URL, or that is one of Ebb's archives.
func isPlainPath(name string) bool {
	return name == "" || (fs.ValidPath(name) && name != "." && !strings.Contains(name, archive.Extension))
}

// owedFile is the file of a row that is gone, with what a hold needs to know of that row.
type owedFile struct {
	Name   string       `msgpack:"n"`
	Where  string       `msgpack:"w"`
	Tenant string       `msgpack:"t,omitempty"`
	Fields event.Fields `msgpack:"f"`
}

// mostOwed bounds the files that wait to be removed. Past it, no more rows are deleted.
const mostOwed = 4 * batchRows

func (w *worker) owedFile(values database.Row) owedFile {
	return owedFile{
		Name: w.settings.fileOf(values), Where: w.settings.Files.Where, Tenant: w.reader.tenantOf(values), Fields: w.reader.fields(values),
	}
}

func (t *Tables) owedFiles(table string) ([]owedFile, error) {
	owed, _, err := readNote[[]owedFile](t.Store, fileNotes+table)
	return owed, err
}

// removeFiles removes the files of the rows that are gone, unless another row names them. Those that are held, or
// that cannot be removed now, wait for the next pass.
func (w *worker) removeFiles(ctx context.Context, t *tally) error {
	s := w.settings
	owed, err := w.owedFiles(s.Name)
	if err != nil || len(owed) == 0 {
		return err
	}
	// The same name in another folder or bucket is another file.
	owed = slices.DeleteFunc(owed, func(f owedFile) bool { return s.Files == nil || f.Where != s.Files.Where })
	if owed, err = w.withoutNamed(ctx, owed); err != nil {
		return err
	}
	removed, err := w.eraseFiles(ctx, owed, t)
	if err != nil {
		return err
	}
	owed = slices.DeleteFunc(owed, func(f owedFile) bool { return removed[f.Name] })
	err = w.Log.Commit(func(tx eventlog.Tx) error {
		if len(owed) > 0 {
			return writeNote(tx, fileNotes+s.Name, &owed)
		}
		tx.Add(&event.Noted{Name: fileNotes + s.Name})
		return nil
	})
	if err == nil && len(owed) > mostOwed {
		cause := cmp.Or(t.fileFault, errors.New("they are held"))
		err = fmt.Errorf("%d files of deleted rows are still to be removed: %w", len(owed), cause)
	}
	return err
}

// eraseFiles takes files through Delete, and returns those that are gone. It counts as removed only those that were
// there. The others are erased all the same, since a bucket may have old versions of them.
func (w *worker) eraseFiles(ctx context.Context, owed []owedFile, t *tally) (gone map[string]bool, err error) {
	if len(owed) == 0 {
		return nil, nil
	}
	files := w.settings.Files
	var missing map[string]bool
	missing, t.fileFault = files.Missing(ctx, namesOf(owed))
	if t.fileFault != nil {
		return nil, nil
	}
	detail := audit.Detail{}
	if w.reason == deletion.ByPurge {
		detail[keyPurge] = w.detail[keyPurge]
	}
	var free []string
	copies := &deletion.Copies{
		Action: audit.RetentionDelete,
		Free: func(holds *projections.Holds) (_ bool, err error) {
			free, err = w.freeFiles(owed, holds)
			present := slices.DeleteFunc(slices.Clone(free), func(name string) bool { return missing[name] })
			detail["files"] = audit.Int(len(present))
			return len(free) > 0, err
		},
		Destroy: func() error {
			gone, t.fileFault = files.Erase(ctx, free)
			return nil
		},
	}
	_, err = w.Deleter.DeleteMaintaining(ctx, deletion.Batch{
		Caller: w.caller, Reason: w.reason, Channel: w.settings.Name, Detail: detail, Copies: copies,
	})
	for name := range gone {
		if missing[name] {
			t.missingFiles++
		} else {
			t.files++
		}
	}
	return gone, err
}

func namesOf(owed []owedFile) []string {
	names := make([]string, len(owed))
	for i, f := range owed {
		names[i] = f.Name
	}
	return names
}

// withoutNamed leaves out the files that a row of any table still names.
func (w *worker) withoutNamed(ctx context.Context, owed []owedFile) ([]owedFile, error) {
	if len(owed) == 0 {
		return nil, nil
	}
	named := map[string]bool{}
	for _, other := range Section.Of(w.Settings.Current().Project) {
		err := w.eachRowNaming(ctx, other, w.settings.Files.Location, namesOf(owed), func(_ *reader, name string, _ database.Row) {
			named[name] = true
		})
		if err != nil {
			return nil, err
		}
	}
	return w.withoutShared(owed, func(f owedFile) bool { return named[f.Name] }), nil
}

// sharedFiles has the path of each file that was left because another row names it, with the table that left it.
type sharedFiles map[string]string

func (all sharedFiles) leftBy(table string) (count int) {
	for _, name := range all {
		if name == table {
			count++
		}
	}
	return count
}

// withoutShared leaves out the files that another row names, and remembers each until its last row goes.
func (w *worker) withoutShared(owed []owedFile, isShared func(owedFile) bool) []owedFile {
	for _, f := range owed {
		if path := w.settings.Files.Path(f.Name); !isShared(f) {
			delete(w.shared, path)
		} else if w.shared != nil {
			w.shared[path] = w.settings.Name
		}
	}
	return slices.DeleteFunc(owed, isShared)
}

// HeldFiles returns what holds each of some files of a folder, by way of a row that names it.
func (t *Tables) HeldFiles(ctx context.Context, p *project.Settings, folder bucket.Location, names []string, holds *projections.Holds) (map[string][]uint64, error) {
	held := map[string][]uint64{}
	for _, s := range Section.Of(p.Project) {
		// The edit that waits may be the one that drops the hold column.
		if s.Files != nil && s.Files.Overlaps(folder) && p.Waits(s.Name, project.RuleWaiting) {
			return nil, fmt.Errorf("the table %s, whose rows may hold its files, waits for `ebb retention --accept`", s.Name)
		}
		if s.Rule.Hold == "" && holds.None() {
			continue
		}
		var failure error
		err := t.eachRowNaming(ctx, s, folder, names, func(r *reader, name string, values database.Row) {
			holding, err := r.holding(values, holds)
			failure = cmp.Or(failure, err)
			if holding.Any() {
				held[name] = append(held[name], holding.IDs...)
			}
		})
		if err = cmp.Or(err, failure); err != nil {
			return nil, fmt.Errorf("the table %s, whose rows may hold its files, could not be asked: %w", s.Name, err)
		}
	}
	return held, nil
}

// eachRowNaming visits each row of a table that names one of some files of a folder. The table's own folder may be
// that one, or lie above or below it.
func (t *Tables) eachRowNaming(ctx context.Context, s *Settings, folder bucket.Location, names []string, visit func(r *reader, name string, values database.Row)) error {
	if s.Files == nil {
		return nil
	}
	inFolder := map[string]string{} // by the name that a row would have
	for _, name := range names {
		if own, within := s.Files.NameOf(folder, name); within {
			inFolder[own] = name
		}
	}
	if len(inFolder) == 0 {
		return nil
	}
	w, err := t.newPass(s, t.Settings.Current(), access.System()).connect(ctx)
	if err != nil {
		return err
	}
	defer w.table.Close()
	return w.table.Having(ctx, len(s.Fields), slices.Collect(maps.Keys(inFolder)), func(values database.Row) {
		if name, asked := inFolder[s.fileOf(values)]; asked {
			visit(w.reader, name, values)
		}
	})
}

// freeFiles returns the names, each once, of the files that no hold covers: neither as a deleted row's, nor as a
// tenant's in one of the project's `folders`.
func (w *worker) freeFiles(owed []owedFile, holds *projections.Holds) (names []string, err error) {
	held := map[string]bool{}
	for _, f := range owed {
		ids, err := w.reader.holdsOn(rowValues{tenant: f.Tenant, fields: f.Fields}, holds)
		if tenant := w.settings.Files.TenantOf(w.Settings.Current().RemoteFolders, f.Name); tenant != "" && err == nil && len(ids) == 0 {
			ids, err = holds.Matching(w.Store.TenantSubject(tenant))
		}
		if err != nil {
			return nil, err
		}
		held[f.Name] = held[f.Name] || len(ids) > 0
	}
	for name, isHeld := range held {
		if !isHeld {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}
