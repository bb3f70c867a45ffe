package eventlog

import (
	"ebb/eventlog/audit"
	"ebb/eventlog/crash"
)

// An entry's subject is auditPrefix and then its action.
const (
	auditPrefix   = "ebb.audit."
	auditSubjects = auditPrefix + ">"
)

// Relayed returns the id of the last entry in AUDIT, where an entry's id is its sequence number.
func (l *Log) Relayed() (uint64, error) { return l.streams.last(auditStream) }

// Relay copies the entry after the last to AUDIT. The stream refuses any
// other, so each is there exactly once.
func (l *Log) Relay(line []byte) error {
	entry, err := audit.Parse(line)
	if err != nil {
		return err
	}
	defer crash.At("audit.relayed")
	return l.streams.append(auditStream, auditPrefix+string(entry.Action), entry.ID, line)
}

// AuditLines gives the entries in AUDIT from an id on. A line is valid during the call.
func (l *Log) AuditLines(from uint64, each func(line []byte) error) error {
	return l.streams.scan(auditStream, from, func(_ uint64, line []byte) error { return each(line) })
}

// PruneAudit removes the entries up to and including an id from AUDIT.
func (l *Log) PruneAudit(through uint64) error { return l.streams.purge(auditStream, through+1) }
