package maintain

import (
	"context"
	"errors"
	"slices"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/fault"
	"ebb/engine/place"
	"ebb/engine/project"
	"ebb/eventlog/audit"
	"ebb/eventlog/crash"
)

// Rekey seals keys and archives under the current master key. What is under the current key already is
// passed over, so a run that was stopped goes on from there.
func (m *Maintainer) Rekey(ctx context.Context, caller access.Caller, _ access.None) (result RekeyResult, err error) {
	err = m.Settings.Fresh(ctx, func(refused error) (err error) {
		if refused == nil && m.Settings.Current().Encryption.None {
			refused = fault.Errorf(fault.Refused, "no-encryption", "the project has no master key").
				WithHint("make one with `ebb keygen`, and name it under encryption.keys")
		}
		if refused != nil {
			return m.Auditor.Refuse(auditlog.Entry(caller, audit.Rekey, "", nil), refused)
		}
		result, err = m.rekey(ctx, caller)
		return err
	})
	return result, err
}

func (m *Maintainer) rekey(ctx context.Context, caller access.Caller) (result RekeyResult, err error) {
	done := auditlog.Entry(caller, audit.Rekey, "", nil)
	p := m.Settings.Current()
	result.Current = p.Ring.Current
	err = m.Deleter.Maintain(func() (err error) {
		result.KeyFiles, err = m.Log.Keys.Rewrap(ctx, func(done, total int) { caller.Progress("key files", int64(done), int64(total)) })
		return err
	})
	if err == nil {
		err = m.resealArchives(ctx, caller, p, &result)
	}
	needed, mastersErr := m.Log.Keys.Masters()
	done.Detail = audit.Detail{
		"current": audit.Text(result.Current), "keyFiles": audit.Int(result.KeyFiles),
		"archives": audit.Int(result.Archives), "problems": audit.Int(len(result.Problems)),
	}
	if err = errors.Join(err, mastersErr); err != nil {
		return result, m.Auditor.Refuse(done, fault.Explain(err))
	}
	for _, key := range p.Encryption.Keys {
		// An archive that is missing, or could not be read, may need any of them.
		if key.ID != result.Current && !slices.Contains(needed, key.ID) && len(result.Problems) == 0 {
			result.Unneeded = append(result.Unneeded, key.ID)
		}
	}
	return result, m.Auditor.Record(done)
}

func (m *Maintainer) resealArchives(ctx context.Context, caller access.Caller, p *project.Settings, result *RekeyResult) error {
	var l place.Listing
	err := m.Deleter.Maintain(func() (err error) {
		l, err = m.Archive.Tidy(ctx)
		return err
	})
	if err != nil {
		return err
	}
	result.Problems = l.Problems(p)
	all := p.ArchiveKeys()
	for i, file := range l.Files {
		if err := ctx.Err(); err != nil {
			return err
		}
		caller.Progress("archives", int64(i), int64(len(l.Files)))
		// By whether it opens, not by the id it names: ids can be changed or used again.
		if _, err := file.Header(ctx, all[:1]); err == nil {
			continue
		}
		var lost error
		err := m.Deleter.Maintain(func() (err error) {
			if lost = m.Log.Leading(ctx); lost == nil {
				_, err = file.Rewrite(ctx, all, all[0], nil)
			}
			return err
		})
		if lost != nil {
			return lost
		}
		if err != nil {
			result.Problems = append(result.Problems, fault.Problem{
				Part: "archives", File: file.String(), Code: place.ArchiveCode(err), Message: err.Error(),
			})
		} else {
			result.Archives++
		}
		crash.At("rekey.archive")
	}
	return nil
}
