package projections

import (
	"encoding/binary"
	"slices"
	"strconv"

	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// Tagger names the kinds of tag, so that a value of one kind never finds another.
type Tagger struct{ *keys.Tagger }

func (t Tagger) Tenant(tenant string) keys.Tag { return t.Tag("tenant", tenant) }

func (t Tagger) Field(name, value string) keys.Tag { return t.Tag("field", name, value) }

func (t Tagger) Key(channel, key string) keys.Tag { return t.Tag("key", channel, key) }

// Ref is on the rows that refer to the record whose Key tag is given.
func (t Tagger) Ref(key keys.Tag) keys.Tag { return t.Tag("ref", string(key[:])) }

func (t Tagger) Request(channel, key string) keys.Tag { return t.Tag("request", channel, key) }

// Ancestor is on the rows that were made from a message.
func (t Tagger) Ancestor(id uint64) keys.Tag { return t.Tag("ancestor", strconv.FormatUint(id, 10)) }

// Fingerprint stands for a body on a channel.
func (t Tagger) Fingerprint(channel string, hash []byte) uint64 {
	tag := t.Tag("body", channel, string(hash))
	return binary.BigEndian.Uint64(tag[:])
}

// open reads a sealed part of the commit being applied. A key that is gone or
// damaged is no error: in a replay, the event that explains it comes later.
func open[T event.Secret | event.Fields](
	s *Store, c *event.Commit, r *Row, kind keys.Kind, b event.Blob, opened *T,
) (v T, ok bool, err error) {
	if opened != nil {
		return *opened, true, nil
	}
	key, err := s.log.Keys.Get(r.KeySlot(), kind)
	if keys.IsLost(err) {
		return v, false, nil
	} else if err != nil {
		return v, false, err
	}
	plain, err := key.Open(r.ID, c.Bytes(b))
	if err != nil {
		return v, false, nil
	}
	v, err = event.Unmarshal[T](plain)
	return v, err == nil, err
}

// deriveRow sets what follows from the row's Secret, which is in this commit.
func (s *Store) deriveRow(c *event.Commit, r *Row, opened *event.Secret) error {
	secret, ok, err := open(s, c, r, keys.Row, r.Row, opened)
	r.Tenant = keys.Tag{}
	r.Key = keys.Tag{}
	r.Links = nil
	r.Fingerprint = 0
	r.Clock = 0
	r.Unreadable = !ok
	r.Hold = secret.Hold
	r.HasClock = secret.Clock != nil
	if r.HasClock {
		r.Clock = *secret.Clock
	}
	if secret.Hash != nil {
		r.Fingerprint = s.Tags.Fingerprint(r.Channel, secret.Hash)
	}
	if secret.Tenant != "" {
		r.Tenant = s.Tags.Tenant(secret.Tenant)
	}
	if secret.Key != "" {
		r.Key = s.Tags.Key(r.Channel, secret.Key)
	}
	if secret.Request != "" {
		r.Links = append(r.Links, s.Tags.Request(r.Channel, secret.Request))
	}
	for _, ref := range secret.Refs {
		r.Links = append(r.Links, s.Tags.Ref(s.Tags.Key(ref.Channel, ref.Key)))
	}
	for _, ancestor := range r.Ancestors {
		r.Links = append(r.Links, s.Tags.Ancestor(ancestor.ID))
	}
	for _, tenant := range secret.Tenants {
		if tenant != secret.Tenant {
			r.Links = append(r.Links, s.Tags.Tenant(tenant))
		}
	}
	slices.SortFunc(r.Links, compareTags)
	return err
}

// deriveTags sets the tags of the row's Fields, which are in this commit.
func (s *Store) deriveTags(c *event.Commit, r *Row, opened *event.Fields) error {
	r.Tags = nil
	if r.Fields.IsZero() {
		return nil
	}
	fields, _, err := open(s, c, r, keys.Content, r.Fields, opened)
	for _, field := range fields.Values {
		if field.Indexed {
			r.Tags = slices.Grow(r.Tags, len(field.Values))
			for _, value := range field.Values {
				r.Tags = append(r.Tags, s.Tags.Field(field.Name, value))
			}
		}
	}
	return err
}

// TenantTag is the zero tag for no tenant, as it is on a row.
func (s *Store) TenantTag(tenant string) keys.Tag {
	if tenant == "" {
		return keys.Tag{}
	}
	return s.Tags.Tenant(tenant)
}
