package status

import (
	"fmt"
	"slices"
	"strings"

	"ebb/engine/alarm"
	"ebb/engine/project"
)

// ruleAlarms raises one alarm for each channel, table or folder and code under which changes wait.
func (s *report) ruleAlarms(rules *project.Rules) {
	for i, w := range rules.Waiting {
		same := func(other project.Waiting) bool { return other.Name == w.Name && other.Code == w.Code }
		if slices.IndexFunc(rules.Waiting, same) < i {
			continue
		}
		var changes []string
		for _, other := range rules.Waiting[i:] {
			if same(other) {
				changes = append(changes, other.Change)
			}
		}
		accept := "ebb retention --accept"
		if w.Name != "" {
			accept += " --channel " + w.Name
		}
		hint, state := fmt.Sprintf("put it back, or run `%s`, first with --dry-run", accept), "the old setting still applies"
		if w.Hold != 0 {
			hint = "put it back; or place the hold again by the new name, and release the old one"
		} else if w.Code == project.RuleWaiting {
			hint, state = fmt.Sprintf("run `%s`, first with --dry-run", accept), "that waits for consent"
		}
		s.alarm(w.Code, w.Name, hint, "%s; %s", strings.Join(changes, "; "), state)
	}
	if _, err := s.reporter.Store.Holds(); err != nil {
		s.alarm(alarm.RetentionSkipped, "", "run `ebb check`; releasing that hold ends this",
			"nothing is deleted, because %v", err)
	}
}

// stoppingDeletion returns the alarms under which something that is due does not go.
func stoppingDeletion(alarms []alarm.Alarm) (stopping []alarm.Alarm) {
	codes := []string{
		alarm.ConfigInvalid, alarm.ClockJumped, alarm.Salvaged, alarm.HoldsMissing, alarm.ErasuresUnknown, alarm.RetentionSkipped,
		alarm.ArchiveNotShared, alarm.StoreFailing, alarm.UpkeepFailing,
	}
	for _, a := range alarms {
		if slices.Contains(codes, a.Code) {
			stopping = append(stopping, a)
		}
	}
	return stopping
}
