package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"ebb/archive"
	"ebb/engine/admin"
	"ebb/eventlog/audit"
	"ebb/projections"
)

// inArchive returns a file's place in the archive folder, if it is there.
func (e *Engine) inArchive(path string) (string, bool) {
	settings := e.project().Archive
	if settings == nil {
		return "", false
	}
	name, err := filepath.Rel(settings.Dir, path)
	return filepath.ToSlash(name), err == nil && filepath.IsLocal(name)
}

// archiveName is how a file is logged and audited. A name that someone chose may be an identifier.
func (e *Engine) archiveName(path string) string {
	name, inside := e.inArchive(path)
	if _, own := archive.NamedAt(path); !own {
		return "(renamed)"
	}
	if folder := filepath.Dir(name); inside && (folder == archive.AuditChannel || e.knownChannel(folder) != "") {
		return name
	}
	return "(moved)/" + filepath.Base(path)
}

// archivePath finds the file that a caller named. Only a local caller may name one outside the archive folder.
func (e *Engine) archivePath(caller admin.Caller, name string) (string, error) {
	path, settings := name, e.project().Archive
	if settings != nil && !filepath.IsAbs(name) {
		path = filepath.Join(settings.Dir, name)
	}
	_, inside := e.inArchive(path)
	if _, err := os.Stat(path); !inside && (!caller.Local || !filepath.IsAbs(name)) || errors.Is(err, fs.ErrNotExist) {
		return "", admin.Errorf(admin.NotFound, codeNotFound, "there is no archive %q", name).WithHint("`ebb archive list` lists them")
	}
	return path, nil
}

func archiveFault(name string, err error) error {
	if _, known := errors.AsType[*admin.Error](err); err == nil || known {
		return err
	}
	return admin.Errorf(admin.Failed, "archive-unreadable", "%s: %v", name, err)
}

// withoutPath leaves only the cause of a fault in a file, for a log that must not name it.
func withoutPath(err error) error {
	if fault, ok := errors.AsType[*fs.PathError](err); ok {
		return fault.Err
	}
	return err
}

// Archives implements admin.Service.
func (e *Engine) Archives(ctx context.Context, caller admin.Caller, req admin.ArchivesRequest) (result admin.ArchivesResult, err error) {
	e.takeUpEdits(ctx)
	p := e.project()
	var infos []archive.Info
	if len(req.Files) == 0 && p.Archive != nil {
		if infos, err = archive.List(ctx, p.Archive.Dir, p.archiveKeys()); err != nil {
			return result, err
		}
	}
	for _, name := range req.Files {
		path, err := e.archivePath(caller, name)
		if err != nil {
			return result, err
		}
		info, err := archive.Verify(path, p.archiveKeys())
		info.File, info.Err = path, err
		infos = append(infos, info)
	}
	for _, info := range slices.Backward(infos) {
		switch {
		case req.Channel != "" && cmp.Or(info.Channel, channelOf(info.File)) != req.Channel, errors.Is(info.Err, fs.ErrNotExist):
		case info.Err != nil:
			result.Problems = append(result.Problems, admin.Problem{Part: "archives", File: info.File, Code: "archive-unreadable", Message: info.Err.Error()})
		default:
			result.Archives = append(result.Archives, info)
		}
	}
	return result, nil
}

// VerifyArchives implements admin.Service. Listing verifies already, since a count is in the trailer.
func (e *Engine) VerifyArchives(ctx context.Context, caller admin.Caller, req admin.ArchivesRequest) (admin.ArchivesResult, error) {
	result, err := e.Archives(ctx, caller, req)
	detail := audit.Detail{"verified": audit.Int(len(result.Archives)), "problems": audit.Int(len(result.Problems))}
	return result, errors.Join(err, e.record(ended(entry(caller, audit.ArchiveRead, "", detail), err)))
}

// openArchive checks a whole archive, and makes the audit entry that names it and its messages.
func (e *Engine) openArchive(ctx context.Context, caller admin.Caller, action audit.Action, name string) (path string, read audit.Entry, err error) {
	e.takeUpEdits(ctx)
	read = entry(caller, action, "", nil)
	if path, err = e.archivePath(caller, name); err != nil {
		return "", read, e.refuse(read, err)
	}
	read.Detail["file"] = audit.Text(e.archiveName(path))
	all := e.project().archiveKeys()
	header, err := archive.ReadHeader(path, all)
	var ids []uint64
	var tags []string
	if err == nil {
		for row, rowErr := range archive.Scan(path, all, archive.SkipBodies) {
			ids, tags, err = append(ids, row.ID), append(tags, e.copyTags(&row)...), rowErr
		}
	}
	if err != nil {
		return "", read, e.refuse(read, archiveFault(name, err))
	}
	if action == audit.ArchiveRestore && header.Step == archive.AuditStep {
		return "", read, e.refuse(read, admin.Errorf(admin.Refused, "audit-archive", "%s holds audit entries, not messages", name).WithHint("`ebb archive cat` reads it"))
	}
	read.Channel = e.knownChannel(header.Channel)
	return path, tagged(about(read, audit.RangesOf(ids...)), tags), nil
}

// CatArchive implements admin.Service.
func (e *Engine) CatArchive(ctx context.Context, caller admin.Caller, req admin.ArchiveRequest) (admin.Stream, error) {
	path, read, err := e.openArchive(ctx, caller, audit.ArchiveRead, req.File)
	if err != nil {
		return nil, err
	}
	return func(w io.Writer) error {
		return archiveFault(req.File, archive.Cat(w, path, e.project().archiveKeys()))
	}, e.record(read)
}

// archiveFolderIsThere keeps a volume that is not mounted from passing for one with no archives.
func (e *Engine) archiveFolderIsThere(ctx context.Context, dir string) error {
	if err := e.findArchiveMark(ctx, e.project()); err != nil {
		return err
	}
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := e.store.FlushedAll(); err != nil {
		return err
	}
	written, err := e.store.Entries(projections.EntryFilter{Action: string(audit.Archive)}, 1)
	if err == nil && len(written) > 0 {
		err = errors.New("archives were written, but their folder is not there: put it back or, if they are gone for good, make an empty one")
	}
	return err
}

// tidyArchives removes the partial files that a stop left. The caller holds maintenance.
func (e *Engine) tidyArchives(ctx context.Context, dir string) error {
	if err := e.log.Leading(ctx); err != nil {
		return err
	}
	_, err := archive.Tidy(dir)
	return err
}
