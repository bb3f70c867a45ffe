// Package maintain owns promise 2, that the log is the truth: it checks, rebuilds, compacts, rekeys, backs up,
// restores, salvages and migrates the store.
package maintain

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"ebb/engine/access"
	"ebb/engine/alarm"
	"ebb/engine/auditlog"
	"ebb/engine/deletion"
	"ebb/engine/fault"
	"ebb/engine/place"
	"ebb/engine/place/table"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/projections"
)

// Maintainer works on a store that is open.
type Maintainer struct {
	Log      *eventlog.Log
	Store    *projections.Store
	Settings *project.Tracker
	Auditor  *auditlog.Auditor
	Alarms   *alarm.Set
	Deleter  *deletion.Deleter
	Archive  *place.Archives
	Tables   *table.Tables
	Now      func() time.Time
	// ResumePurges finishes the purges that a stop cut short.
	ResumePurges func(context.Context) error
	// Running reports whether the engine runs, and was not opened for one command.
	Running func() bool
	// CompactNow, with a buffer of one, wakes CompactLoop.
	CompactNow chan struct{}

	droppingPruned sync.Mutex
	pruned         prunedText
}

// Offline works on a store that no engine is using.
type Offline struct {
	Settings *project.Settings
	Logger   *slog.Logger
	Progress access.ProgressFunc
	Now      func() time.Time
}

func (o Offline) logOptions() eventlog.Options { return o.Settings.LogOptions(o.Logger, o.Now) }

// Rebuild replays the log into new projections.
func (m *Maintainer) Rebuild(ctx context.Context, caller access.Caller, _ access.None) (result RebuildResult, err error) {
	// A command that has just had to build them need not do it twice.
	if !m.Store.Rebuilt || m.Running() {
		err = m.Deleter.Maintain(func() error {
			return m.Store.Rebuild(ctx, func(done, total int64) { caller.Progress("rebuilding the projections", done, total) })
		})
	}
	if err != nil {
		return result, m.Auditor.Refuse(auditlog.Entry(caller, audit.Rebuild, "", nil), fault.Explain(err))
	}
	first, last, err := m.Log.Bounds()
	if last > 0 {
		result.Commits = int(last - first + 1)
	}
	rows, totalsErr := m.Store.CountRows()
	result.Messages = rows
	return result, errors.Join(err, totalsErr,
		m.Auditor.Record(auditlog.Entry(caller, audit.Rebuild, "", audit.Detail{"messages": audit.Int(result.Messages)})))
}
