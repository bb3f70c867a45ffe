package projections

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"ebb/archive"
	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// ErrGone means that what was asked for was dropped or deleted.
var ErrGone = errors.New("the content is gone")

// unseal reads one of a row's blobs from the log. The zero blob gives nil.
// Compaction may move a blob after its row was read, so a failure is tried
// again on the row as it is now.
func (s *Store) unseal(r *Row, kind keys.Kind, pick func(*Row) event.Blob) ([]byte, error) {
	for {
		blob := pick(r)
		if blob.IsZero() {
			return nil, nil
		}
		plain, err := s.unsealBlob(r, kind, blob)
		if err == nil {
			return plain, nil
		}
		now, rowErr := s.AppliedRow(r.ID)
		switch {
		case rowErr != nil:
			return nil, rowErr
		case now == nil || now.Slot != r.Slot || pick(now).IsZero():
			return nil, ErrGone
		case pick(now) == blob && (keys.IsLost(err) || errors.Is(err, keys.ErrUnsealable)):
			return nil, &eventlog.DamageError{Path: fmt.Sprintf("message %d", r.ID), Cause: err.Error()}
		case pick(now) == blob:
			return nil, err
		}
		r = now
	}
}

func (s *Store) unsealBlob(r *Row, kind keys.Kind, blob event.Blob) ([]byte, error) {
	key, err := s.log.Keys.Get(r.KeySlot(), kind)
	if err != nil {
		return nil, err
	}
	sealed, err := s.log.Read(blob)
	if err != nil {
		return nil, err
	}
	return key.OpenInPlace(r.ID, sealed)
}

func unsealValue[T event.Secret | event.Fields](
	s *Store, r *Row, kind keys.Kind, pick func(*Row) event.Blob,
) (v T, err error) {
	plain, err := s.unseal(r, kind, pick)
	if plain == nil {
		return v, err
	}
	return event.Unmarshal[T](plain)
}

// Secret returns what a row keeps under its row key.
func (s *Store) Secret(r *Row) (event.Secret, error) {
	return unsealValue[event.Secret](s, r, keys.Row, func(r *Row) event.Blob { return r.Row })
}

// Fields returns a row's fields: none once its content is dropped.
func (s *Store) Fields(r *Row) (event.Fields, error) {
	return unsealValue[event.Fields](s, r, keys.Content, func(r *Row) event.Blob { return r.Fields })
}

// HasField reports whether one of a row's fields has a value.
func (s *Store) HasField(r *Row, name, value string) (bool, error) {
	plain, err := s.unseal(r, keys.Content, func(r *Row) event.Blob { return r.Fields })
	// A value is stored as it is, so most rows need not be decoded.
	if plain == nil || !bytes.Contains(plain, []byte(value)) {
		return false, err
	}
	fields, err := event.Unmarshal[event.Fields](plain)
	return slices.Contains(fields.Get(name), value), err
}

// Content reads the bodies and error texts of one row, each blob once.
type Content struct {
	store *Store
	row   *Row
	read  []unpacked
	// long is the long parts read so far, each once: every resend stores its outputs again.
	long [][]byte
}

// unpacked is the parts that a blob holds.
type unpacked struct {
	blob  event.Blob
	parts [][]byte
}

// Content returns a reader of a row's content.
func (s *Store) Content(r *Row) *Content { return &Content{store: s, row: r} }

// parts returns all that one of the row's blobs holds.
func (c *Content) parts(pick func(*Row) event.Blob) ([][]byte, error) {
	blob := pick(c.row)
	for _, earlier := range slices.Backward(c.read) {
		if earlier.blob == blob {
			return earlier.parts, nil
		}
	}
	packed, err := c.store.unseal(c.row, keys.Content, pick)
	if err != nil {
		return nil, err
	} else if packed == nil {
		return nil, ErrGone
	}
	parts, err := event.Unpack(packed)
	if err != nil {
		return nil, err
	}
	for i := range parts {
		parts[i] = c.share(parts[i])
	}
	c.read = append(c.read, unpacked{blob, parts})
	return parts, nil
}

func (c *Content) part(index int, pick func(*Row) event.Blob) ([]byte, error) {
	parts, err := c.parts(pick)
	if err != nil {
		return nil, err
	}
	if index >= len(parts) {
		return nil, &eventlog.DamageError{Path: fmt.Sprintf("message %d", c.row.ID), Cause: "an output is missing"}
	}
	return parts[index], nil
}

// share returns an equal part that was read before, if there is one, so that only one is kept in memory.
func (c *Content) share(part []byte) []byte {
	if len(part) < archive.LongBody {
		if len(c.long) > 0 {
			return bytes.Clone(part) // or it would keep alive the long part that it was unpacked with
		}
		return part
	}
	for _, earlier := range c.long {
		if bytes.Equal(earlier, part) {
			return earlier
		}
	}
	c.long = append(c.long, part)
	return part
}

// Body returns the bytes that were received.
func (c *Content) Body() ([]byte, error) {
	return c.part(0, func(r *Row) event.Blob { return r.Parts })
}

// Output returns what one of the row's deliveries sends.
func (c *Content) Output(d *event.Delivery) ([]byte, error) {
	if !d.HasOutput() {
		return nil, nil
	}
	return c.part(d.Part, func(r *Row) event.Blob {
		if now := r.Delivery(d.Destination, d.N); now != nil && !now.Parts.IsZero() {
			return now.Parts
		}
		return r.Parts
	})
}

// Outputs returns what the current generation made, in order. An output that
// several destinations share is given once.
func (c *Content) Outputs() (all [][]byte, err error) {
	if c.row.Dropped != 0 {
		return nil, nil
	}
	for _, index := range c.row.Outputs {
		output, err := c.part(index, func(r *Row) event.Blob {
			if index == 0 {
				return r.Parts // the body is never stored twice
			}
			return cmp.Or(r.OutputParts, r.Parts)
		})
		if err != nil {
			return nil, err
		}
		all = append(all, output)
	}
	type source struct {
		parts event.Blob
		index int
	}
	firstTo := map[source]string{}
	for i := range c.row.Deliveries {
		d := &c.row.Deliveries[i]
		from := source{d.Parts, d.Part}
		first, seen := firstTo[from]
		shared := seen && first != d.Destination
		if shared || d.Replaced || !d.HasOutput() {
			continue
		}
		output, err := c.Output(d)
		if err != nil {
			return nil, err
		}
		firstTo[from] = d.Destination
		all = append(all, output)
	}
	return all, nil
}

// Error returns the last error text of a delivery or, given nil, of the message.
func (c *Content) Error(d *event.Delivery) (string, error) {
	text, err := c.store.unseal(c.row, keys.Content, func(r *Row) event.Blob {
		if d == nil {
			return r.Error
		} else if now := r.Delivery(d.Destination, d.N); now != nil {
			return now.Error
		}
		return event.Blob{}
	})
	return string(text), err
}

// Selector opens the selector of a hold or a purge.
func (s *Store) Selector(sealed event.Sealed) (event.Selector, error) {
	plain, err := s.openSlot(sealed)
	if err != nil {
		return event.Selector{}, err
	}
	return event.Unmarshal[event.Selector](plain)
}

// Meta returns what a destination's own transform left in ctx.meta for a delivery, or nil.
func (c *Content) Meta(d *event.Delivery) ([]byte, error) {
	if d.MetaPart == 0 {
		return nil, nil
	}
	beside := *d
	beside.Part = d.MetaPart
	return c.Output(&beside)
}

// Answer returns the last answer to a delivery, or nil.
func (c *Content) Answer(d *event.Delivery) (*event.Answer, error) {
	plain, err := c.store.unseal(c.row, keys.Content, func(r *Row) event.Blob {
		if now := r.Delivery(d.Destination, d.N); now != nil {
			return now.Answer
		}
		return event.Blob{}
	})
	if plain == nil {
		return nil, err
	}
	answer, err := event.DecodeAnswer(plain)
	return &answer, err
}

// UnlessGone returns err, or nil if it says only that a message has gone.
func UnlessGone(err error) error {
	if errors.Is(err, ErrGone) {
		return nil
	}
	return err
}
