package engine

import (
	"context"
	"errors"

	"ebb/engine/admin"
	"ebb/eventlog/audit"
)

// Rebuild implements admin.Service.
func (e *Engine) Rebuild(ctx context.Context, caller admin.Caller, _ admin.None) (result admin.RebuildResult, err error) {
	e.maintenance.Lock()
	defer e.maintenance.Unlock()
	// A command that has just had to build them need not do it twice.
	if !e.store.Rebuilt || e.run.Load() != nil {
		err = e.store.Rebuild(ctx, func(done, total int64) { caller.Progress("rebuilding the projections", done, total) })
	}
	if err != nil {
		return result, e.refuse(entry(caller, audit.Rebuild, "", nil), explain(err))
	}
	first, last, err := e.log.Bounds()
	if last > 0 {
		result.Commits = int(last - first + 1)
	}
	totals, totalsErr := e.store.Totals()
	for _, t := range totals {
		result.Messages += int(t.Rows)
	}
	return result, errors.Join(err, totalsErr, e.record(entry(caller, audit.Rebuild, "", audit.Detail{"messages": audit.Int(result.Messages)})))
}
