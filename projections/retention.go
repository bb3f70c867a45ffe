package projections

import (
	"time"

	"ebb/eventlog/keys"
	"ebb/retention"
)

// Retention serves the three reads of a retention.Store, for one sweep or one
// question. It is not safe for concurrent use.
type Retention struct {
	*Store
	// Preview is set when the rules are not yet those by which the rows were read.
	Preview Preview
	// rule gives the rule in force for any channel that has rows.
	rule func(channel string) retention.Rule
	// grace is how long a restored row stays when its clock does not run from activity.
	grace   retention.Period
	tenants map[string]map[keys.Tag]string
	// unnamed is the channels whose rule has a TenantAlias.
	unnamed map[string]bool
	// passed is the channels that the sweep has listed.
	passed map[string]bool
}

// Preview says which of the hold fields and references on stored rows would still count.
type Preview interface {
	HasHoldField(channel string) bool
	Refers(from, to string) bool
}

// Retention returns a reader under the given rules.
func (s *Store) Retention(rule func(channel string) retention.Rule, grace retention.Period) *Retention {
	return &Retention{
		Store: s, rule: rule, grace: grace,
		tenants: map[string]map[keys.Tag]string{}, unnamed: map[string]bool{}, passed: map[string]bool{},
	}
}

// Message is a row as the policy reads it.
func (v *Retention) Message(r *Row, rule retention.Rule, now time.Time) retention.Message {
	m := retention.Message{
		ID: r.ID, Version: r.Version, Status: retention.Status(r.Status().String()),
		LastActive: time.UnixMilli(r.LastActive()), ContentDropped: r.Dropped != 0, Superseded: r.Superseded != 0,
		Deliveries: len(r.Deliveries),
	}
	tenant, err := v.tenant(r, rule)
	if err != nil {
		m.Status = "" // its period is not known, and a rule keeps a message with no status
	}
	m.Tenant = tenant
	if r.HasClock {
		m.Clock = time.UnixMilli(r.Clock)
	}
	if r.Restored != 0 {
		// A restore is activity on every clock, or the next sweep would undo it.
		earliest := time.UnixMilli(r.Restored)
		m.Superseded = m.Superseded && v.grace.Passed(earliest, now)
		if rule.After == 0 {
			earliest = earliest.Add(min(v.grace, retention.MaxPeriod).Duration())
		}
		if r.HasClock && m.Clock.Before(earliest) {
			m.Clock = earliest
		}
	}
	return m
}

// Verdict is what becomes of a row that a query looks at.
type Verdict = retention.Verdict

const (
	NotDue     = retention.NotDue
	Due        = retention.Goes
	Held       = retention.Held
	Referenced = retention.Referenced
)

// keepers is the retention.Keepers of one row.
type keepers struct {
	reader *Retention
	row    *Row
	holds  *Holds
}

func (k keepers) Held() (bool, error) {
	holding, err := k.holds.On(k.row)
	if p := k.reader.Preview; p != nil && !p.HasHoldField(k.row.Channel) {
		holding.Field = false
	}
	return holding.Any(), err
}

func (k keepers) Referenced(at time.Time) (bool, error) {
	by, err := k.reader.Referrer(k.row, at, k.holds)
	return by != nil, err
}

// due is retention.Due for a row.
func (v *Retention) due(r *Row, rule retention.Rule, holds *Holds, now time.Time) (retention.Step, Verdict, error) {
	// Without its key, a row's tenant and hold flag are unknown.
	if r == nil || r.Unreadable {
		return retention.Keep, NotDue, nil
	}
	return retention.Due(rule, v.Message(r, rule, now), keepers{v, r, holds}, now)
}

// Due decides a row by its channel's rule, the holds and the references.
func (v *Retention) Due(r *Row, holds *Holds, now time.Time) (retention.Step, Verdict, error) {
	return v.due(r, v.rule(r.Channel), holds, now)
}

// Judge decides a row by the rule, the holds and the references, as far as they are applied.
func (v *Retention) Judge(q retention.Query, r *Row, holds *Holds) (Verdict, error) {
	step, verdict, err := v.due(r, q.Rule, holds, q.Now)
	if step != q.Step {
		return NotDue, err
	}
	return verdict, err
}

// Outlook says when a row goes, if no hold or reference keeps it.
func (v *Retention) Outlook(r *Row, now time.Time) retention.Outlook {
	rule := v.rule(r.Channel)
	return rule.Outlook(v.Message(r, rule, now), time.UnixMilli(r.Received), now)
}

// referable reports whether a row is the current version of a record.
func (r *Row) referable() bool { return r.Key != (keys.Tag{}) && r.Superseded == 0 }

// mayKeep reports whether a reference counts. One tenant cannot keep another's record.
func (v *Retention) mayKeep(by, record *Row) bool {
	if v.Preview != nil && !v.Preview.Refers(by.Channel, record.Channel) {
		return false
	}
	none := keys.Tag{}
	return by.Tenant == record.Tenant || by.Tenant == none || record.Tenant == none
}

// Referrer returns a kept record that refers to r, directly or through records
// that are due themselves; or nil. Records that only keep each other all go.
func (v *Retention) Referrer(r *Row, now time.Time, holds *Holds) (*Row, error) {
	if !r.referable() {
		return nil, nil
	}
	seen := map[uint64]bool{r.ID: true}
	for next := []*Row{r}; len(next) > 0; next = next[1:] {
		if !next[0].referable() {
			continue
		}
		for by, err := range v.Linked(v.Tags.Ref(next[0].Key)) {
			if err != nil {
				return nil, err
			} else if seen[by.ID] || !v.mayKeep(by, next[0]) {
				continue
			}
			rule := v.rule(by.Channel)
			step := rule.Due(v.Message(by, rule, now), now)
			// One that is still here after its channel's turn has failed to go.
			if !step.Deletes() || by.Channel != r.Channel && v.passed[by.Channel] {
				return by, nil
			}
			if held, err := (keepers{v, by, holds}).Held(); err != nil || held {
				return by, err
			}
			seen[by.ID] = true
			next = append(next, by)
		}
	}
	return nil, nil
}
