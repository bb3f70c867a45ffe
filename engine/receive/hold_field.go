package receive

import (
	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
)

// auditHoldFields records, in the same commit, the versions that put a record's own hold on or took it off.
// Each run of one kind has one entry, so that a restore can follow them in order.
func (box *Inbox) auditHoldFields(tx eventlog.Tx, s *project.Schema, caller access.Caller, arrivals []arrival) {
	var run []*arrival
	flush := func() {
		if len(run) > 0 {
			tx.Audit(box.holdFieldEntry(s, caller, run))
		}
		run = nil
	}
	for i := range arrivals {
		if a := &arrivals[i]; a.placesHold || a.releasesHold {
			if len(run) == holdsInEntry || len(run) > 0 && run[0].placesHold != a.placesHold {
				flush()
			}
			run = append(run, a)
		}
	}
	flush()
}

const holdsInEntry = 1000

func (box *Inbox) holdFieldEntry(s *project.Schema, caller access.Caller, run []*arrival) audit.Entry {
	var ids audit.Ranges
	var tags, records []string
	for _, a := range run {
		ids.Add(a.id)
		tags = append(tags, box.Auditor.Tags(a.Secret.Tenant, []event.Term{{Field: s.Settings.Key, Value: a.Secret.Key}})...)
		records = append(records, box.Auditor.RecordTag(box.name, a.Secret))
	}
	action := audit.Release
	if run[0].placesHold {
		action = audit.Hold
	}
	detail := audit.Detail{"field": audit.Text(s.Settings.Retention.Hold), auditlog.KeyRecords: audit.List(records...)}
	return auditlog.Tagged(auditlog.About(auditlog.Entry(caller, action, box.name, detail), ids), tags)
}
