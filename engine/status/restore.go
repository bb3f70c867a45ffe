package status

import (
	"maps"
	"slices"

	"ebb/engine/alarm"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
)

// afterRestore raises the alarms for the holds and purges that a restore knows only by their tags.
func (s *report) afterRestore(state *event.Checkpoint) {
	if len(state.MissingHolds) > 0 && state.Suspension.Remaining > 0 && state.Suspension.Code != alarm.HoldsMissing {
		s.alarm(alarm.HoldsMissing, "", "place them again, then run `ebb retention`",
			"holds %s were placed after the backup that was restored", audit.RangesOf(slices.Collect(maps.Keys(state.MissingHolds))...))
	}
	if len(state.LostPurges) == 0 {
		return
	}
	hint := "put back any archive that is missing, and run `ebb retention`; if the alarm stays, run the purges again"
	for _, lost := range state.LostPurges {
		if !lost.Resumable {
			hint = "run the purges again"
		}
	}
	s.alarm(alarm.PurgeUnfinished, "", hint+"; `ebb audit --action purge` has their reasons",
		"purges %s were not finished when an earlier backup was restored, or did not search a forgotten archive that is back", audit.RangesOf(slices.Collect(maps.Keys(state.LostPurges))...))
}
