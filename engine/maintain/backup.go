package maintain

import (
	"context"
	"io"
	"sync"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/fault"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
)

// Backup streams one consistent backup. Receiving and delivering go on; a sweep, a purge and compaction wait.
func (m *Maintainer) Backup(ctx context.Context, caller access.Caller, _ access.None) (access.Stream, error) {
	_ = m.Settings.CatchUp(ctx) // the master key may have changed; a bad edit has its alarm
	return func(w io.Writer) error {
		if err := m.dropPrunedEntries(ctx, true); err != nil {
			return fault.Explain(err)
		}
		return m.Deleter.Maintain(func() error { return m.backup(ctx, caller, w) })
	}, nil
}

func (m *Maintainer) backup(ctx context.Context, caller access.Caller, w io.Writer) error {
	ring := m.Settings.Current().Ring
	began := func() audit.Entry {
		return auditlog.Entry(caller, audit.Backup, "", audit.Detail{
			"encrypted": audit.Bool(ring.Current != ""), "key": audit.Text(ring.Current),
		})
	}
	if err := m.Auditor.Record(began(), &event.BackedUp{KeyID: ring.Current, At: m.Now().UnixMilli()}); err != nil {
		return err
	}
	// So that the backup holds no key that is only waiting to be destroyed.
	if err := m.Store.Erase(); err != nil {
		return m.Auditor.Refuse(began(), fault.Explain(err))
	}
	release := sync.OnceFunc(m.Store.HoldErasure())
	defer release()
	if err := m.Log.Backup(ctx, w, ring, m.Store.Head(), release); err != nil {
		release()
		return m.Auditor.Refuse(began(), fault.Explain(err))
	}
	return nil
}
