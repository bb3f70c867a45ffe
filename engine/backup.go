package engine

import (
	"context"
	"io"
	"sync"

	"ebb/engine/admin"
	"ebb/eventlog/audit"
)

// Backup implements admin.Service. Receiving and delivering go on; a sweep, a purge and compaction wait.
func (e *Engine) Backup(ctx context.Context, caller admin.Caller, _ admin.None) (admin.Stream, error) {
	e.takeUpEdits(ctx) // the master key may have changed
	return func(w io.Writer) error {
		e.maintenance.Lock()
		defer e.maintenance.Unlock()
		ring := e.project().ring
		began := func() audit.Entry {
			return entry(caller, audit.Backup, "", audit.Detail{"encrypted": audit.Bool(ring.Current != ""), "key": audit.Text(ring.Current)})
		}
		if err := e.record(began()); err != nil {
			return err
		}
		// So that the backup holds no key that is only waiting to be destroyed.
		if err := e.store.Erase(); err != nil {
			return e.refuse(began(), explain(err))
		}
		release := sync.OnceFunc(e.store.HoldErasure())
		defer release()
		if err := e.log.Backup(ctx, w, ring, e.store.Head(), release); err != nil {
			release()
			return e.refuse(began(), explain(err))
		}
		return nil
	}, nil
}
