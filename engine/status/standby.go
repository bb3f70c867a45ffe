package status

import (
	"maps"
	"slices"

	"ebb/engine/alarm"
	"ebb/eventlog/disk"
	"ebb/projections"
)

const stateStandby = "standby"

// Standby gives what this node has read of the log, and its own alarms.
func (r *Reporter) Standby() (StatusResult, error) {
	p := r.Settings.Current()
	state := r.Store.State()
	result := StatusResult{
		Running: true, Standby: true, Version: r.Version, Now: r.Now(), Started: r.Started(),
		Alarms: r.Alarms.List(), Holds: state.HoldsInForce(), Audit: r.Store.AuditHead().ID,
		Retention: RetentionStatus{
			LastSweep: projections.Time(state.LastSweep), LastGoodSweep: projections.Time(state.LastGoodSweep),
		},
		Disk: Disk{Used: disk.Used(p.DataDir), Reserve: p.Limits.DiskReserve},
	}
	if r.Log.Full() {
		result.Alarms = append(result.Alarms, clusterFull)
	}
	result.Disk.Free, _ = disk.Free(p.DataDir) // shown as none
	totals, err := r.Store.Totals()
	for _, name := range slices.Sorted(maps.Keys(state.Defined)) {
		if defined := state.Defined[name]; p.Channel(name) != nil || totals[name].Rows > 0 {
			result.Channels = append(result.Channels, ChannelStatus{
				Name: name, State: stateStandby, Format: defined.Format.String(), Index: defined.Index,
				Counts: counts(totals[name]),
			})
		}
	}
	return result, err
}

var clusterFull = alarm.Alarm{
	Code:    alarm.ClusterFull,
	Message: "sources refuse messages: the NATS account or a server is near its storage limit",
	Hint:    "raise the account's max_file or the servers' max_file_store, or run `ebb retention`",
}
