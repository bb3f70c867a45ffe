package projections

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/retention"
)

// Holds is the holds in force at one moment. Each is filed under its narrowest
// part, so that testing a row costs the same however many there are.
type Holds struct {
	store     *Store
	all       map[uint64]*hold
	byMessage map[uint64][]*hold
	byTerm    map[retention.Term][]*hold
	byTenant  map[keys.Tag][]*hold
	byChannel map[string][]*hold
	// missing has the holds that a restore knows only by the tags of their values.
	missing map[uint64]event.TaggedSelector
}

type hold struct {
	id, slot uint64
	retention.Selector
	// tenants has the tags of the selector's tenant, as typed and without padding.
	tenants []keys.Tag
}

// Holds returns the holds as far as they are applied. It fails if one cannot
// be read, since then nothing is known to be free of it.
func (s *Store) Holds() (*Holds, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holds != nil {
		return s.holds, nil
	}
	h := &Holds{
		store: s, all: make(map[uint64]*hold, len(s.state.Holds)), byMessage: map[uint64][]*hold{},
		byTerm: map[retention.Term][]*hold{}, byTenant: map[keys.Tag][]*hold{}, byChannel: map[string][]*hold{},
		missing: maps.Clone(s.state.MissingHolds),
	}
	zones := everyZone(&s.state)
	for id, held := range s.state.Holds {
		one, err := s.openHold(held)
		if err != nil {
			return nil, fmt.Errorf("hold %d cannot be read: %w", id, err)
		}
		h.file(one, zones)
	}
	s.holds, s.lastHolds = h, h
	return h, nil
}

// openHold reads a hold's selector, unless it was read before. The caller holds mu.
func (s *Store) openHold(held event.Held) (*hold, error) {
	if s.lastHolds != nil {
		if one := s.lastHolds.all[held.ID]; one != nil && one.slot == held.Selector.Slot {
			return one, nil
		}
	}
	selector, err := s.Selector(held.Selector)
	one := &hold{id: held.ID, slot: held.Selector.Slot, Selector: SelectorOf(selector)}
	if one.Tenant != "" {
		one.tenants = slices.Compact([]keys.Tag{s.Tags.Tenant(one.Tenant), s.Tags.Tenant(strings.TrimSpace(one.Tenant))})
	}
	return one, err
}

func (h *Holds) file(one *hold, zones []string) {
	h.all[one.id] = one
	switch {
	case one.Message != 0:
		h.byMessage[one.Message] = append(h.byMessage[one.Message], one)
	case len(one.Where) > 0:
		for _, value := range h.store.options.Forms(0, "", one.Where[0].Value, zones) {
			term := retention.Term{Field: one.Where[0].Field, Value: value}
			h.byTerm[term] = append(h.byTerm[term], one)
		}
	case one.Tenant != "":
		for _, tag := range one.tenants {
			h.byTenant[tag] = append(h.byTenant[tag], one)
		}
	default:
		h.byChannel[one.Channel] = append(h.byChannel[one.Channel], one)
	}
}

// Selectors yields each hold's id and selector, in order of id.
func (h *Holds) Selectors() iter.Seq2[uint64, retention.Selector] {
	return func(yield func(uint64, retention.Selector) bool) {
		for _, id := range slices.Sorted(maps.Keys(h.all)) {
			if !yield(id, h.all[id].Selector) {
				return
			}
		}
	}
}

// None reports whether no hold is in force. A record may still carry its own.
func (h *Holds) None() bool { return len(h.all)+len(h.missing) == 0 }

// SelectByValue reports whether some hold may select by a field's value.
func (h *Holds) SelectByValue() bool { return len(h.byTerm)+len(h.missing) > 0 }

// Missing returns the ids of the holds that a restore knows only by tags, in order. Selectors leaves them out.
func (h *Holds) Missing() []uint64 { return slices.Sorted(maps.Keys(h.missing)) }

// Subject is what a selector is held against: a row, a line of an archive, or a folder of loose files.
type Subject struct {
	ID      uint64
	Channel string
	Tenant  keys.Tag
	// TenantNames has the names of its tenant and of its ancestors' tenants.
	TenantNames []string
	// Ancestors are the messages that it was made from. Links has at least the tags of their tenants.
	Ancestors []event.Ancestor
	Links     []keys.Tag
	// Fields is called only if it is needed, and at most once.
	Fields func() (event.Fields, error)
	// Untyped is set if the fields were read by earlier definitions, whose types are not known.
	Untyped bool
}

// TenantSubject returns the subject of what belongs to a tenant and has no fields, such as a folder of loose files.
func (s *Store) TenantSubject(tenant string) Subject {
	return Subject{Tenant: s.TenantTag(tenant), TenantNames: []string{tenant}}
}

// Matching returns the ids of the holds that cover a subject, in order.
func (h *Holds) Matching(s Subject) (ids []uint64, err error) {
	if h.None() {
		return nil, nil
	}
	candidates := slices.Concat(h.byMessage[s.ID], h.byTenant[s.Tenant], h.byChannel[s.Channel])
	tenants := []keys.Tag{s.Tenant}
	for _, ancestor := range s.Ancestors {
		candidates = slices.Concat(candidates, h.byMessage[ancestor.ID], h.byChannel[ancestor.Channel])
	}
	for i := 0; i < len(s.Links) && len(s.Ancestors) > 0; i++ {
		candidates = append(candidates, h.byTenant[s.Links[i]]...)
		tenants = append(tenants, s.Links[i])
	}
	var fields event.Fields
	namesField := func(c *hold) bool { return len(c.Where) > 0 }
	if s.Fields != nil && (h.SelectByValue() || slices.ContainsFunc(candidates, namesField)) {
		if fields, err = s.Fields(); err != nil {
			return nil, err
		}
	}
	for _, field := range fields.Values {
		for _, value := range field.Values {
			candidates = append(candidates, h.byTerm[retention.Term{Field: field.Name, Value: value}]...)
		}
	}
	subject := retention.PlainSubject(s.ID, s.Channel, "", fields.Get)
	subject.Ancestors = AncestorsOf(s.Ancestors)
	forms := h.store.Forms
	if s.Untyped {
		forms = h.store.AnyForms
	}
	for _, c := range candidates {
		subject.OfTenant = func(string) bool {
			return slices.ContainsFunc(tenants, func(tag keys.Tag) bool { return slices.Contains(c.tenants, tag) })
		}
		covers, err := c.Matches(subject, forms)
		if err != nil {
			return nil, err
		}
		if covers {
			ids = append(ids, c.id)
		}
	}
	if len(h.missing) > 0 {
		tags := h.store.AuditTags(NewValues(fields, s.TenantNames...))
		for id, tagged := range h.missing {
			if MatchesTags(tagged, s, tags) {
				ids = append(ids, id)
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// Holding is what keeps a row.
type Holding struct {
	IDs []uint64
	// Field is set when the record's own hold field is true.
	Field bool
}

// Any reports whether the row is held at all.
func (h Holding) Any() bool { return h.Field || len(h.IDs) > 0 }

// On returns what holds a row. A superseded version is held by whatever holds
// it or the current one, and its own hold field no longer counts.
func (h *Holds) On(r *Row) (Holding, error) {
	ids, err := h.own(r)
	if err != nil || r.Superseded == 0 {
		return Holding{ids, r.Hold}, err
	}
	current, err := h.store.CurrentOf(r.Channel, r.Key, r.Tenant)
	if current == nil {
		return Holding{IDs: ids}, err
	}
	more, err := h.own(current)
	ids = append(ids, more...)
	slices.Sort(ids)
	return Holding{slices.Compact(ids), current.Hold}, err
}

func (h *Holds) own(r *Row) ([]uint64, error) {
	if h.None() {
		return nil, nil
	}
	readFields := func() (event.Fields, error) {
		if r.Dropped == 0 {
			if fields, err := h.store.Fields(r); !errors.Is(err, ErrGone) {
				return fields, err
			}
		}
		secret, err := h.store.Secret(r)
		if errors.Is(err, ErrGone) {
			err = nil
		}
		return h.store.LastingFields(r.Channel, secret), err
	}
	subject := Subject{
		ID: r.ID, Channel: r.Channel, Tenant: r.Tenant, Ancestors: r.Ancestors, Links: r.Links,
		Untyped: r.Dropped != 0, Fields: readFields,
	}
	if len(h.missing) > 0 { // only those need the names, which cost a decryption
		secret, err := h.store.Secret(r)
		if UnlessGone(err) != nil {
			return nil, err
		}
		subject.TenantNames = append(secret.Tenants, secret.Tenant)
	}
	ids, err := h.Matching(subject)
	for _, id := range r.Pins {
		_, missing := h.missing[id]
		if (missing || h.all[id] != nil) && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// LastingFields returns the fields that a message still has once its content is dropped: its key and its tenant.
func (s *Store) LastingFields(channel string, secret event.Secret) (fields event.Fields) {
	d := s.Defined(channel)
	for _, t := range [...]event.Term{{Field: d.Key, Value: secret.Key}, {Field: d.Tenant, Value: secret.Tenant}} {
		if t.Field != "" && t.Value != "" {
			fields.Values = append(fields.Values, event.Field{Name: t.Field, Values: []string{t.Value}})
		}
	}
	return fields
}

// CurrentHolds returns the holds, with every one that has been placed.
func (s *Store) CurrentHolds() (*Holds, error) {
	if err := s.Applied(); err != nil {
		return nil, err
	}
	return s.Holds()
}
