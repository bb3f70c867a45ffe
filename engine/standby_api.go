package engine

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"ebb/engine/admin"
	"ebb/eventlog"
	"ebb/eventlog/disk"
	"ebb/projections"
)

const stateStandby = "standby"

// standby is the API of a node that is not the active one. Even a read must be
// audited, which a standby cannot do, so its handler lets only status through.
type standby struct {
	admin.Service // nil

	e       *Engine
	api     *admin.Handler
	project atomic.Pointer[project]
	started time.Time
}

func (*standby) Ready() bool { return false }

func (*standby) Denied(context.Context, admin.Denial) error { return eventlog.ErrStandby }

// Status gives what this node has read of the log, and its own alarms.
func (s *standby) Status(context.Context, admin.Caller, admin.None) (admin.StatusResult, error) {
	e, p := s.e, s.project.Load()
	state := e.store.State()
	result := admin.StatusResult{
		Running: true, Standby: true, Version: e.Version, Now: e.Now(), Started: s.started,
		Alarms: e.alarms.list(), Holds: len(state.Holds), Audit: e.store.AuditHead().ID,
		Retention: admin.RetentionStatus{LastSweep: projections.Time(state.LastSweep), LastGoodSweep: projections.Time(state.LastGoodSweep)},
		Disk:      admin.Disk{Used: disk.Used(p.DataDir), Reserve: p.Limits.DiskReserve},
	}
	result.Disk.Free, _ = disk.Free(p.DataDir) // shown as none
	totals, err := e.store.Totals()
	for _, name := range slices.Sorted(maps.Keys(state.Defined)) {
		if defined := state.Defined[name]; p.Channel(name) != nil || totals[name].Rows > 0 {
			result.Channels = append(result.Channels, admin.ChannelStatus{
				Name: name, State: stateStandby, Format: defined.Format.String(), Index: defined.Index, Counts: counts(totals[name]),
			})
		}
	}
	return result, err
}
