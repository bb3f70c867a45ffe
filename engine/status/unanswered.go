package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ebb/engine/alarm"
	"ebb/engine/place"
	"ebb/engine/place/eraser"
	"ebb/engine/project"
	"ebb/eventlog/event"
)

// unanswered raises the alarms of open purges, and of erasers that have not answered this process or an earlier one.
func (s *report) unanswered(p *project.Settings, purges map[uint64]event.PurgeBegan) error {
	r := s.reporter
	erasers, others := map[string]string{}, map[string]bool{}
	cutShort := false
	for _, slot := range slices.Sorted(maps.Keys(purges)) {
		if !purges[slot].Reported {
			cutShort = true
			continue
		}
		awaited, err := place.Answers{Log: r.Log, Store: r.Store}.Awaited(purges[slot])
		if err != nil {
			return err
		}
		for _, what := range purges[slot].Awaits {
			others[what] = true
		}
		if len(awaited)+len(purges[slot].Awaits) == 0 {
			others["archives"] = true // an earlier release did not record which
		}
		for _, answer := range awaited {
			cause := strings.Join(answer.Notes, "; ")
			named := slices.ContainsFunc(eraser.Section.Of(p.Project), func(e eraser.Settings) bool { return e.Name == answer.Name })
			if answer.Kind == eraser.Kind && named {
				erasers[answer.Name] = cause
			}
			others[fmt.Sprintf("the %s %s (%s)", answer.Kind, answer.Name, cause)] = true
		}
	}
	if cutShort && r.purgeWasCutShort() {
		s.alarm(alarm.PurgeUnfinished, "", "run it again, or `ebb retention`, to finish it", "a purge was cut short")
	} else if len(others) > 0 {
		s.alarm(alarm.PurgeUnfinished, "", "mend that; the next sweep, or `ebb retention`, then finishes the purge",
			"a purge waits for %s", strings.Join(slices.Sorted(maps.Keys(others)), " and "))
	}
	for _, e := range eraser.Section.Of(p.Project) {
		raised := slices.ContainsFunc(r.Alarms.List(), func(a alarm.Alarm) bool { return a.Code == eraser.AlarmFailing && a.Channel == e.Name })
		if raised {
			continue
		}
		unheard, err := r.whyUnheard(e.Name)
		if err != nil {
			return err
		}
		what := "a purge"
		if unheard != "" {
			what = "a hold or release"
		}
		if cause := cmp.Or(unheard, erasers[e.Name]); cause != "" {
			s.alarm(eraser.AlarmFailing, e.Name, "mend the eraser; a running engine, or `ebb retention`, then asks it again",
				"%s waits for the eraser %s: %s", what, e.Name, cause)
		}
	}
	return nil
}

// whyUnheard says why an eraser has not heard of some hold or release, or is "".
func (r *Reporter) whyUnheard(name string) (string, error) {
	cause, err := eraser.Unheard(r.Store, name)
	// A running engine tries each eraser within a second of its start, and may be telling one now.
	if err != nil || cause != "" || !r.Started().IsZero() {
		return cause, err
	}
	untold, err := eraser.Untold(r.Store, name)
	if untold {
		cause = "it has not been told yet"
	}
	return cause, err
}
