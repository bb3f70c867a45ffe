package table

import (
	"errors"
	"fmt"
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
	zones []*time.Location
	// hexadecimal has the class of each field, by place, whose column holds a UUID or bytes.
	hexadecimal map[int]catalog.Class
	// The places of the fields that the rule and the tenant name, or -1.
	clock, hold, tenant int
	tags                map[string]keys.Tag
}

func newReader(s *Settings, store *projections.Store, columns []catalog.Column, zone *time.Location) *reader {
	r := &reader{
		Settings: s, store: store, clock: s.field(s.Rule.Field), hold: s.field(s.Rule.Hold), tenant: s.field(s.Tenant),
		zones: slices.Repeat([]*time.Location{zone}, len(s.Fields)), tags: map[string]keys.Tag{},
		hexadecimal: map[int]catalog.Class{},
	}
	for i := range s.Fields {
		switch class := columns[i].Class; class {
		case catalog.Instant:
			r.zones[i] = time.UTC
		case catalog.UUID, catalog.Bytes:
			r.hexadecimal[i] = class
		}
	}
	return r
}

var errCapitals = errors.New("write it in lower case, as Ebb reads that column")

// checkSpelling refuses a UUID or bytes written with capitals. The database takes them for the value that Ebb reads in
// lower case, so to find no row would mislead.
func (r *reader) checkSpelling(terms []retention.Term) error {
	for _, term := range terms {
		class, isHexadecimal := r.hexadecimal[r.field(term.Field)]
		if lower := strings.ToLower(term.Value); isHexadecimal && lower != term.Value && rows.CanHold(class, lower) {
			return fmt.Errorf("a value for %s is hexadecimal with capitals: %w", term.Field, errCapitals)
		}
	}
	return nil
}

// inCapitals returns the values with each UUID and bytes written in capitals.
func (r *reader) inCapitals(values database.Row) database.Row {
	values = slices.Clone(values)
	for place := range r.hexadecimal {
		values[place] = database.TextValue(strings.ToUpper(rows.Text(values[place])))
	}
	return values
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
	}
	// Where they mean no time, programs write the first one of their language or database, in any zone.
	if at.Year() <= 1900 || at.Sub(time.Unix(0, 0)).Abs() < 24*time.Hour {
		return time.Time{}
	}
	return at
}

// holdsItself is also true of a hold column that is neither true, false nor NULL.
func (r *reader) holdsItself(values database.Row) bool {
	if r.hold < 0 {
		return false
	}
	text, err := format.Bool.Normalize(rows.Text(values[r.hold]), time.UTC)
	return err != nil || text == "true"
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
	matching := func(values database.Row) ([]uint64, error) {
		return holds.Matching(r.subject(r.tenantOf(values), func() event.Fields { return r.fields(values) }))
	}
	holding.IDs, err = matching(values)
	// A hold is placed whether or not the database can be asked, so its spelling cannot be refused.
	if err == nil && len(holding.IDs) == 0 && len(r.hexadecimal) > 0 {
		holding.IDs, err = matching(r.inCapitals(values))
	}
	return holding, err
}

func (r *reader) subject(tenant string, fields func() event.Fields) projections.Subject {
	const mostTags = 10_000
	tag, known := r.tags[tenant]
	if !known {
		if len(r.tags) == mostTags {
			clear(r.tags)
		}
		tag = r.store.TenantTag(tenant)
		r.tags[strings.Clone(tenant)] = tag
	}
	return projections.Subject{Channel: r.Name, Tenant: tag, Untyped: true, Fields: func() (event.Fields, error) { return fields(), nil }}
}

// A choice says which rows of a table some work is about, and what becomes of each.
type choice struct {
	// filters narrow the scan. They only save time: judge decides.
	filters []rows.Filter
	// terms are the values that judge compares fields with.
	terms []retention.Term
	judge func(r *reader, values database.Row, holds *projections.Holds) (judgement, error)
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
	return retention.Message{Status: retention.Stored, Tenant: r.tenantOf(values), Clock: r.clockOf(values)}
}

// dueAt chooses the rows whose period has passed.
func (s *Settings) dueAt(now time.Time, zone *time.Location) choice {
	var tenants []retention.Term
	for tenant := range s.Rule.Tenants {
		tenants = append(tenants, retention.Term{Field: s.Tenant, Value: tenant})
	}
	return choice{
		terms:   tenants,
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

// forms implements retention.Forms.
func (s *Settings) forms(zone *time.Location) retention.Forms {
	return func(_ string, t retention.Term) []string {
		text, err := s.Fields[s.field(t.Field)].Type.Normalize(t.Value, zone)
		if err != nil {
			return nil
		}
		return []string{text}
	}
}

// pickedBy chooses the rows that a selector picks, among the tenants that sees allows. The table lacks nothing of it.
func (s *Settings) pickedBy(selector retention.Selector, sees func(table, tenant string) bool, zone *time.Location) (c choice) {
	c.terms = slices.Clone(selector.Where)
	if selector.Tenant != "" {
		c.terms = append(c.terms, retention.Term{Field: s.Tenant, Value: selector.Tenant})
	}
	for _, t := range c.terms {
		if place := s.field(t.Field); s.Fields[place].Type == format.Text {
			c.filters = append(c.filters, rows.Equal(place, t.Value))
		}
	}
	c.judge = func(r *reader, values database.Row, holds *projections.Holds) (judgement, error) {
		tenant := r.tenantOf(values)
		subject := retention.PlainSubject(0, s.Name, tenant, func(field string) []string { return []string{r.value(values, s.field(field))} })
		picked, err := selector.Matches(subject, s.forms(zone))
		if err != nil || !picked || !sees(s.Name, tenant) {
			return judgement{Verdict: retention.NotDue}, err
		}
		holding, err := r.holding(values, holds)
		if err != nil || holding.Any() {
			return judgement{Verdict: retention.Held, holds: holding.IDs}, err
		}
		return judgement{Verdict: retention.Goes}, nil
	}
	return c
}
