package table

import (
	"slices"
	"strings"
	"time"

	"ebb/engine/connection/database"
	"ebb/engine/format"
	"ebb/engine/place/table/catalog"
	"ebb/engine/place/table/rows"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
	"ebb/retention"
)

// reader makes sense of the values of a table's fields. One goroutine uses it at a time.
type reader struct {
	*Settings
	store *projections.Store
	// zones has, for each field, the zone of a time that names none.
	zones    []*time.Location
	comparer *comparer
	// The places of the fields that the rule and the tenant name, or -1.
	clock, hold, tenant int
	tags                map[string]keys.Tag
}

func newReader(s *Settings, store *projections.Store, columns []catalog.Column, zone *time.Location) *reader {
	r := &reader{
		Settings: s, store: store, clock: s.field(s.Rule.Field), hold: s.field(s.Rule.Hold), tenant: s.field(s.Tenant),
		zones: slices.Repeat([]*time.Location{zone}, len(s.Fields)), tags: map[string]keys.Tag{},
		comparer: newComparer(s, columns, zone),
	}
	for i := range s.Fields {
		if columns[i].Class == catalog.Instant {
			r.zones[i] = time.UTC
		}
	}
	return r
}

// value returns a field as a selector compares it, or "" if it is NULL or cannot be read as its type.
func (r *reader) value(values database.Row, place int) string {
	text, _ := r.Fields[place].Type.Normalize(rows.Text(values[place]), r.zones[place])
	return text
}

func (r *reader) tenantOf(values database.Row) string {
	if r.tenant < 0 {
		return ""
	}
	return rows.Text(values[r.tenant])
}

// isOf reports whether a row belongs to a tenant that someone typed.
func (r *reader) isOf(values database.Row, tenant string) bool {
	return r.comparer.has(rowValues{tenant: r.tenantOf(values)}, asTenant, tenant, false)
}

// clockOf is zero if the row has no time that can be read.
func (r *reader) clockOf(values database.Row) time.Time {
	if r.clock < 0 {
		return time.Time{}
	}
	text := values[r.clock].Text
	if len(text) == len(time.DateOnly) && text[4] == '-' {
		text += "T00:00:00" // a day starts in the project's zone
	}
	at, ok := format.ParseISO(text, r.zones[r.clock])
	if !ok {
		at, _ = time.Parse(time.RFC3339Nano, r.value(values, r.clock))
		_, isISO := format.ParseISO(strings.TrimSpace(text), time.UTC)
		if ms := at.UnixMilli(); !isISO && (ms < rows.FirstMillis || ms > rows.LastMillis) {
			return time.Time{}
		}
	}
	// Where they mean no time, programs write the first one of their language or database, in any zone.
	if at.Year() <= 1900 || at.Sub(time.Unix(0, 0)).Abs() < 24*time.Hour {
		return time.Time{}
	}
	return at
}

// holdsItself is true unless the hold column is NULL or plainly false. Text such as "no" may answer another question.
func (r *reader) holdsItself(values database.Row) bool {
	if r.hold < 0 || values[r.hold].Kind == database.Null {
		return false
	}
	text := strings.TrimSpace(rows.Text(values[r.hold]))
	return text != "0" && !strings.EqualFold(text, "false")
}

func (r *reader) fields(values database.Row) (fields event.Fields) {
	texts := make([]string, len(r.Fields))
	fields.Values = make([]event.Field, 0, len(r.Fields))
	for i, f := range r.Fields {
		texts[i] = r.value(values, i)
		if texts[i] != "" {
			fields.Values = append(fields.Values, event.Field{Name: f.Name, Values: texts[i : i+1 : i+1]})
		}
	}
	return fields
}

// holding returns what holds a row.
func (r *reader) holding(values database.Row, holds *projections.Holds) (holding projections.Holding, err error) {
	holding.Field = r.holdsItself(values)
	if holds.None() {
		return holding, nil
	}
	holding.IDs, err = r.holdsOn(r.compared(values), holds)
	return holding, err
}

// compared returns what selectors are compared with.
func (r *reader) compared(values database.Row) rowValues {
	return rowValues{tenant: r.tenantOf(values), fields: r.fields(values)}
}

// holdsOn returns the holds that cover a row as they would a message, and those that spell one of its values otherwise.
func (r *reader) holdsOn(row rowValues, holds *projections.Holds) ([]uint64, error) {
	ids, err := holds.Matching(r.subject(row))
	return r.comparer.addHolds(ids, row, holds), err
}

func (r *reader) subject(row rowValues) projections.Subject {
	const mostTags = 10_000
	tenant := row.tenant
	tag, known := r.tags[tenant]
	if !known {
		if len(r.tags) == mostTags {
			clear(r.tags)
		}
		tag = r.store.TenantTag(tenant)
		r.tags[strings.Clone(tenant)] = tag
	}
	return projections.Subject{
		Channel: r.Name, Tenant: tag, TenantNames: []string{tenant}, Untyped: true,
		Fields: func() (event.Fields, error) { return row.fields, nil },
	}
}

// A choice says which rows of a table some work is about, and what becomes of each.
type choice struct {
	// filters narrow the scan. They only save time: judge decides.
	filters []rows.Filter
	judge   func(r *reader, values database.Row, holds *projections.Holds) (judgement, error)
}

type judgement struct {
	retention.Verdict
	holds []uint64
	// unreadable is set for a row that is NotDue only because it has no time.
	unreadable bool
}

// rowKeepers answers for the holds. References are the database's to check, under its locks.
type rowKeepers struct {
	reader *reader
	values database.Row
	holds  *projections.Holds
}

func (k *rowKeepers) Held() (bool, error) {
	holding, err := k.reader.holding(k.values, k.holds)
	return holding.Any(), err
}

func (*rowKeepers) Referenced(time.Time) (bool, error) { return false, nil }

func (r *reader) message(values database.Row) retention.Message {
	return retention.Message{Status: retention.Stored, Tenant: r.comparer.nameInRule(r.tenantOf(values)), Clock: r.clockOf(values)}
}

// dueAt chooses the rows whose period has passed.
func (s *Settings) dueAt(now time.Time, zone *time.Location) choice {
	return choice{
		filters: []rows.Filter{rows.Before(s.field(s.Rule.Field), s.Rule.Horizon(retention.DeleteRow, now), zone)},
		judge: func(r *reader, values database.Row, holds *projections.Holds) (judgement, error) {
			m := r.message(values)
			_, verdict, err := retention.Due(s.Rule, m, &rowKeepers{r, values, holds}, now)
			return judgement{Verdict: verdict, unreadable: r.clock >= 0 && m.Clock.IsZero()}, err
		},
	}
}

// expires reports whether the rule can ever ask for a row.
func (s *Settings) expires() bool {
	return s.Rule.Field != "" && !s.Rule.Horizon(retention.DeleteRow, time.Now()).IsZero()
}

// lacks names what a selector asks for and the table does not have, or is "".
func (s *Settings) lacks(selector retention.Selector) string {
	if selector.Tenant != "" && s.Tenant == "" {
		return "a tenant"
	}
	for _, t := range selector.Where {
		if s.field(t.Field) < 0 {
			return "the field " + t.Field
		}
	}
	return ""
}

// inReach reports whether a selector is about the table at all.
func (s *Settings) inReach(selector retention.Selector) bool {
	return selector.Message == 0 && (selector.Channel == "" || selector.Channel == s.Name)
}

// pickedBy chooses the rows that a selector picks, among the tenants that sees allows. The table lacks nothing of it.
func (s *Settings) pickedBy(selector retention.Selector, sees func(table, tenant string) bool) (c choice) {
	terms := slices.Clone(selector.Where)
	if selector.Tenant != "" {
		terms = append(terms, retention.Term{Field: s.Tenant, Value: selector.Tenant})
	}
	for _, t := range terms {
		if place := s.field(t.Field); s.Fields[place].Type == format.Text {
			c.filters = append(c.filters, rows.Equal(place, t.Value))
		}
	}
	c.judge = func(r *reader, values database.Row, holds *projections.Holds) (judgement, error) {
		row := r.compared(values)
		if !r.comparer.matches(selector, row, false) || !sees(s.Name, row.tenant) {
			return judgement{Verdict: retention.NotDue}, nil
		}
		holding, err := r.holding(values, holds)
		if err != nil || holding.Any() {
			return judgement{Verdict: retention.Held, holds: holding.IDs}, err
		}
		return judgement{Verdict: retention.Goes}, nil
	}
	return c
}
