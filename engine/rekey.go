package engine

import (
	"context"
	"errors"
	"slices"

	"ebb/archive"
	"ebb/engine/admin"
	"ebb/eventlog/audit"
	"ebb/eventlog/crash"
)

// Rekey implements admin.Service. What is under the current key already is
// passed over, so a run that was stopped goes on from there.
func (e *Engine) Rekey(ctx context.Context, caller admin.Caller, _ admin.None) (result admin.RekeyResult, err error) {
	e.sweeping.Lock()
	defer e.sweeping.Unlock()
	done := entry(caller, audit.Rekey, "", nil)
	if err = e.refresh(ctx); err == nil && e.project().Encryption.None {
		err = admin.Errorf(admin.Refused, "no-encryption", "the project has no master key").WithHint("make one with `ebb keygen`, and name it under encryption.keys")
	}
	if err != nil {
		return result, e.refuse(done, err)
	}
	p := e.project()
	result.Current = p.ring.Current
	e.maintenance.Lock()
	result.KeyFiles, err = e.log.Keys.Rewrap(ctx, func(done, total int) { caller.Progress("key files", int64(done), int64(total)) })
	e.maintenance.Unlock()
	if err == nil && p.Archive != nil {
		err = e.resealArchives(ctx, caller, p, &result)
	}
	needed, mastersErr := e.log.Keys.Masters()
	done.Detail = audit.Detail{"current": audit.Text(result.Current), "keyFiles": audit.Int(result.KeyFiles), "archives": audit.Int(result.Archives), "problems": audit.Int(len(result.Problems))}
	if err = errors.Join(err, mastersErr); err != nil {
		return result, e.refuse(done, explain(err))
	}
	for _, key := range p.Encryption.Keys {
		// An archive that could not be read may need any of them.
		if key.ID != result.Current && !slices.Contains(needed, key.ID) && len(result.Problems) == 0 {
			result.Unneeded = append(result.Unneeded, key.ID)
		}
	}
	return result, e.record(done)
}

func (e *Engine) resealArchives(ctx context.Context, caller admin.Caller, p *project, result *admin.RekeyResult) error {
	e.maintenance.Lock()
	err := e.tidyArchives(ctx, p.Archive.Dir)
	e.maintenance.Unlock()
	paths, listErr := archive.Files(p.Archive.Dir)
	if err = errors.Join(err, listErr); err != nil {
		return err
	}
	if err := e.archiveFolderIsThere(ctx, p.Archive.Dir); err != nil {
		result.Problems = append(result.Problems, admin.Problem{Part: "archives", File: p.Archive.Dir, Code: "archive-unreadable", Message: err.Error()})
	}
	all := p.archiveKeys()
	for i, path := range paths {
		if err := ctx.Err(); err != nil {
			return err
		}
		caller.Progress("archives", int64(i), int64(len(paths)))
		// By whether it opens, not by the id it names: ids can be changed or used again.
		if _, err := archive.ReadHeader(path, all[:1]); err == nil {
			continue
		}
		e.maintenance.Lock()
		if err := e.log.Leading(ctx); err != nil {
			e.maintenance.Unlock()
			return err
		}
		_, err := archive.Rewrite(path, all, all[0], nil)
		e.maintenance.Unlock()
		if err != nil {
			result.Problems = append(result.Problems, admin.Problem{Part: "archives", File: path, Code: "archive-unreadable", Message: err.Error()})
		} else {
			result.Archives++
		}
		crash.At("rekey.archive")
	}
	return nil
}
