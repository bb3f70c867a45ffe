package maintain

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"ebb/engine/fault"
	"ebb/engine/forward"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
)

// A restore takes a store back in time. What happened after the backup is known from the audit log alone: from an export,
// or from the file that a forwarder keeps. Without either, the restored store cannot know whom it was asked to forget.

// forwardedFile is the file of a `file` forwarder, with the id of its last entry.
type forwardedFile struct {
	forwarder, path string
	last            []byte
}

func (o Offline) forwardedFiles() (files []forwardedFile, err error) {
	for _, f := range o.Settings.Forward {
		if f.File == nil {
			continue
		}
		last, err := forward.LastLine(f.File.Path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		files = append(files, forwardedFile{f.Name, f.File.Path, last})
	}
	return files, nil
}

// longest returns the file that reaches furthest, or none if all are empty.
func longest(files []forwardedFile) (best forwardedFile) {
	for _, file := range files {
		if audit.LineID(file.last) > audit.LineID(best.last) {
			best = file
		}
	}
	return best
}

// Forwarded opens the project's own copy of the audit log, for a restore that was given no export.
func (o Offline) Forwarded() (entries io.ReadCloser, path string, err error) {
	if format, _ := eventlog.ReadFormat(o.Settings.DataDir); format > 0 && !eventlog.IsRestoring(o.Settings.DataDir) {
		return nil, "", explainRestore(eventlog.ErrNotEmpty)
	}
	files, err := o.forwardedFiles()
	if err != nil {
		return nil, "", err
	}
	path = longest(files).path
	if path == "" {
		return nil, "", fault.Errorf(fault.Usage, "no-erasures",
			"a backup keeps what was purged after it, and lacks the holds placed since; the project has no forwarded audit file that says which").
			WithHint("give --erasures with a newer `ebb audit export` or, if there is none, --without-erasures; nothing was restored")
	}
	entries, err = forward.OpenWhole(path)
	return entries, project.Relative(o.Settings.Project, path), err
}

// realignForwarders keeps each forwarded file a copy that verifies. One that ends in an entry of the restored log goes on
// from there. Any other is set aside, since the store will give its ids again, and a new one starts at the first entry.
func (m *Maintainer) realignForwarders(
	files []forwardedFile, state *event.Checkpoint, followed bool,
) (setAside []string, err error) {
	for _, file := range files {
		id := audit.LineID(file.last)
		lines, err := m.Store.AuditLines(max(id, 1)-1, 1)
		if err != nil {
			return nil, err
		}
		if followed && len(lines) == 1 && bytes.Equal(lines[0], bytes.TrimSpace(file.last)) {
			state.Cursors[file.forwarder] = id
			continue
		}
		delete(state.Cursors, file.forwarder)
		if len(file.last) == 0 {
			continue
		}
		aside := fmt.Sprint(file.path, ".before-restore-",
			strings.ReplaceAll(m.Now().UTC().Format("20060102T150405.000Z"), ".", ""))
		if err := os.Rename(file.path, aside); err != nil {
			return nil, err
		}
		setAside = append(setAside, project.Relative(m.Settings.Current().Project, aside))
	}
	return setAside, nil
}
