package query

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/alarm"
	"ebb/engine/auditlog"
	"ebb/engine/fault"
	"ebb/engine/place"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
)

// Archives lists archives.
func (r *Reader) Archives(
	ctx context.Context, caller access.Caller, req place.ArchivesRequest,
) (result place.ArchivesResult, err error) {
	r.Settings.AwaitEdit(ctx)
	p := r.Settings.Current()
	var files []archive.File
	if len(req.Files) == 0 {
		l, err := r.Archive.List(ctx)
		if err != nil {
			return result, err
		}
		files = l.Files
		if req.Channel != "" {
			l.Missing = slices.DeleteFunc(l.Missing, func(a event.ArchiveListed) bool { return a.Channel != req.Channel })
		}
		result.Problems = l.Problems(p)
	}
	for _, name := range req.Files {
		file, err := r.Archive.Named(ctx, caller, name)
		if err != nil {
			return result, err
		}
		files = append(files, file)
	}
	infos, err := archive.VerifyEach(ctx, files, p.ArchiveKeys())
	if err != nil {
		return result, err
	}
	for i, info := range slices.Backward(infos) {
		switch {
		case req.Channel != "" && cmp.Or(info.Channel, files[i].Folder()) != req.Channel, errors.Is(info.Err, fs.ErrNotExist):
		case info.Err != nil:
			result.Problems = append(result.Problems, fault.Problem{
				Part: "archives", File: info.File, Code: "archive-unreadable", Message: info.Err.Error(),
			})
		case len(req.Files) > 0 && (archive.Header{Step: info.Step, Created: info.Created}).Contradicts(files[i].Name):
			result.Problems = append(result.Problems, fault.Problem{
				Part: "archives", File: info.File, Code: alarm.ArchiveMissing,
				Message: "the file is another archive than the one that Ebb wrote under this name",
			})
		default:
			result.Archives = append(result.Archives, info)
		}
	}
	return result, nil
}

// VerifyArchives reads archives through, with an audit entry. Listing verifies already, since a count is in the trailer.
func (r *Reader) VerifyArchives(
	ctx context.Context, caller access.Caller, req place.ArchivesRequest,
) (place.ArchivesResult, error) {
	result, err := r.Archives(ctx, caller, req)
	detail := audit.Detail{"verified": audit.Int(len(result.Archives)), "problems": audit.Int(len(result.Problems))}
	return result, errors.Join(err, r.Auditor.Record(auditlog.Ended(auditlog.Entry(caller, audit.ArchiveRead, "", detail), err)))
}

// CatArchive streams an archive's NDJSON.
func (r *Reader) CatArchive(ctx context.Context, caller access.Caller, req place.ArchiveRequest) (access.Stream, error) {
	file, read, err := r.Archive.Open(ctx, caller, audit.ArchiveRead, req.File)
	if err != nil {
		return nil, err
	}
	return func(w io.Writer) error {
		return place.ArchiveFault(req.File, file.Cat(ctx, w, r.Settings.Current().ArchiveKeys()))
	}, r.Auditor.Record(read)
}
