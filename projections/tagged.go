package projections

import (
	"encoding/hex"
	"slices"
	"strings"

	"ebb/eventlog/event"
	"ebb/retention"
)

// Values is all that a selector could ask of a message. A term with no field is a tenant.
type Values []event.Term

// NewValues lists some tenants and fields.
func NewValues(fields event.Fields, tenants ...string) (values Values) {
	for _, tenant := range tenants {
		if tenant != "" {
			values = append(values, event.Term{Value: tenant})
		}
	}
	for _, f := range fields.Values {
		for _, value := range f.Values {
			values = append(values, event.Term{Field: f.Name, Value: value})
		}
	}
	return values
}

// Values returns those of a stored message.
func (s *Store) Values(row *Row) (Values, error) {
	secret, err := s.Secret(row)
	if err != nil {
		return nil, err
	}
	fields, err := s.Fields(row)
	lasting := NewValues(s.LastingFields(row.Channel, secret), append(secret.Tenants, secret.Tenant)...)
	return append(lasting, NewValues(fields)...), err
}

// AuditTags returns the tag by which an audit entry names each value.
func (s *Store) AuditTags(values Values) []string {
	tagger := Tagger{s.log.Root.Audit}
	tags := make([]string, len(values))
	for i, v := range values {
		tag := tagger.Field(v.Field, v.Value)
		if v.Field == "" {
			tag = tagger.Tenant(v.Value)
		}
		tags[i] = hex.EncodeToString(tag[:])
	}
	return tags
}

// MatchesTags reports whether a selector picks a subject whose values have some audit tags.
func MatchesTags(s event.TaggedSelector, subject Subject, tags []string) bool {
	selector := retention.Selector{Message: s.Message, Channel: s.Channel}
	for _, choice := range s.Tags {
		selector.Where = append(selector.Where, retention.Term{Value: choice})
	}
	tagged := retention.Subject{
		ID: subject.ID, Channel: subject.Channel, Ancestors: AncestorsOf(subject.Ancestors),
		Has: func(_, tag string) (bool, error) { return slices.Contains(tags, tag), nil },
	}
	forms := func(_ string, t retention.Term) []string { return strings.Split(t.Value, "|") }
	matches, _ := selector.Matches(tagged, forms) // only Has could fail
	return matches
}
