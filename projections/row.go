package projections

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// Row is a message as the projections hold it. A Row that a query returned is never changed.
type Row struct {
	event.Message
	// BaseSeq is the commit that holds the message's whole state.
	BaseSeq uint64

	// What the projector worked out from the sealed parts:

	Tenant, Key keys.Tag   // zero if it has none
	Links       []keys.Tag // of the records it refers to, of its request, and of its ancestors and their tenants; sorted
	Tags        []keys.Tag // of its indexed fields
	Fingerprint uint64     // equal for equal bodies on one channel
	Clock       int64
	HasClock    bool
	Hold        bool
	// Unreadable is set when a key that should be there is not.
	Unreadable bool
}

// Hidden reports whether a later version of the record stands for this one.
// One that still has a delivery to settle stays in sight.
func (r *Row) Hidden() bool {
	status := r.Status()
	return r.Superseded != 0 && status != event.Pending && status != event.Failed
}

// listedAs returns the status under which lists and counts file the row.
func (r *Row) listedAs() event.Status {
	if r.Hidden() {
		return hiddenStatus
	}
	status := r.Status()
	if status == event.Pending && r.HasFailure() {
		return pendingAndFailed
	}
	return status
}

func (r *Row) has(tag keys.Tag) bool {
	_, linked := slices.BinarySearchFunc(r.Links, tag, compareTags)
	return linked || r.Tenant == tag || r.Key == tag || slices.Contains(r.Tags, tag)
}

func compareTags(a, b keys.Tag) int { return bytes.Compare(a[:], b[:]) }

// bytes is a little over what carrying the row forward would write.
func (r *Row) bytes() int64 {
	n := 100 + len(r.Channel) + len(r.Code) + 5*(len(r.Pins)+len(r.Outputs)) + 40*len(r.Ancestors)
	for i := range r.Deliveries {
		n += 60 + len(r.Deliveries[i].Destination) + len(r.Deliveries[i].Code)
	}
	var last event.Blob // the deliveries of one replay share theirs
	for b := range r.Blobs() {
		if *b != last {
			n += int(b.Len)
			last = *b
		}
	}
	return int64(n)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A row is stored as a CRC-32C, since bbolt has none, and then varints.
func (r *Row) encode(dst []byte) []byte {
	start := len(dst)
	c := coder{buf: append(dst, 0, 0, 0, 0), writing: true}
	r.code(&c)
	binary.BigEndian.PutUint32(c.buf[start:], checksum(r.ID, c.buf[start+4:]))
	return c.buf
}

func checksum(id uint64, data []byte) uint32 { return crc32.Update(uint32(id), castagnoli, data) }

func decodeRow(id uint64, data []byte) (*Row, error) {
	if len(data) < 4 || binary.BigEndian.Uint32(data) != checksum(id, data[4:]) {
		return nil, errDamaged
	}
	r := &Row{}
	r.ID = id
	r.code(&coder{buf: data[4:]})
	return r, nil
}

// peek returns a stored row's channel and time of receipt without allocating.
func peek(data []byte) (channel []byte, received int64) {
	c := coder{buf: data[4:]}
	number(&c, &received)
	var n int
	number(&c, &n)
	return c.buf[:n], received
}

// code writes or reads every field, so that the two cannot disagree.
func (r *Row) code(c *coder) {
	number(c, &r.Received)
	c.text(&r.Channel)
	hasTenant := r.Tenant != keys.Tag{}
	hasKey := r.Key != keys.Tag{}
	c.flags(&r.Unparsed, &r.HasClock, &r.Hold, &r.Unreadable, &r.DropOwed, &hasTenant, &hasKey)
	for _, n := range [...]*int64{&r.Active, &r.Size, &r.Superseded, &r.Dropped, &r.Replayed, &r.Restored, &r.Clock} {
		number(c, n)
	}
	for _, n := range [...]*uint64{&r.Slot, &r.Version, &r.DuplicateOf, &r.Supersedes, &r.BaseSeq, &r.Fingerprint} {
		number(c, n)
	}
	number(c, &r.Format)
	number(c, &r.Replays)
	number(c, &r.Outcome)
	for _, b := range [...]*event.Blob{&r.Row, &r.Fields, &r.Parts, &r.Error, &r.OutputParts} {
		c.blob(b, r.BaseSeq)
	}
	if hasTenant {
		c.tag(&r.Tenant)
	}
	if hasKey {
		c.tag(&r.Key)
	}
	for _, tags := range [...]*[]keys.Tag{&r.Links, &r.Tags} {
		for i := range length(c, tags) {
			c.tag(&(*tags)[i])
		}
	}
	c.text(&r.Code)
	for i := range length(c, &r.Outputs) {
		number(c, &r.Outputs[i])
	}
	for i := range length(c, &r.Pins) {
		number(c, &r.Pins[i])
	}
	for i := range length(c, &r.Ancestors) {
		number(c, &r.Ancestors[i].ID)
		c.text(&r.Ancestors[i].Channel)
	}
	for i := range length(c, &r.Deliveries) {
		d := &r.Deliveries[i]
		c.text(&d.Destination)
		c.text(&d.Code)
		c.flags(&d.Replaced, &d.Blocking, &d.Awaited, &d.Edited)
		for _, n := range [...]*int{&d.N, &d.Replays, &d.Attempts, &d.Part, &d.MetaPart, &d.Rejects, &d.For} {
			number(c, n)
		}
		number(c, &d.Status)
		number(c, &d.LastAttempt)
		number(c, &d.Order)
		c.blob(&d.Parts, r.BaseSeq)
		c.blob(&d.Error, r.BaseSeq)
		c.blob(&d.Answer, r.BaseSeq)
		number(c, &d.Child)
	}
}

// coder appends to buf when writing, and else consumes it.
type coder struct {
	buf     []byte
	writing bool
}

func number[N ~uint8 | ~uint32 | ~uint64 | ~int | ~int64](c *coder, n *N) {
	switch {
	case c.writing:
		c.buf = binary.AppendUvarint(c.buf, uint64(*n))
	case c.buf[0] < 0x80:
		*n, c.buf = N(c.buf[0]), c.buf[1:]
	default:
		v, size := binary.Uvarint(c.buf)
		*n, c.buf = N(v), c.buf[size:]
	}
}

func length[T any](c *coder, list *[]T) int {
	n := len(*list)
	number(c, &n)
	if !c.writing && n > 0 {
		*list = make([]T, n)
	}
	return n
}

func (c *coder) flags(flags ...*bool) {
	var bits uint8
	for i, flag := range flags {
		if *flag {
			bits |= 1 << i
		}
	}
	number(c, &bits)
	if !c.writing {
		for i, flag := range flags {
			*flag = bits&(1<<i) != 0
		}
	}
}

func (c *coder) text(s *string) {
	n := len(*s)
	number(c, &n)
	if c.writing {
		c.buf = append(c.buf, *s...)
	} else {
		*s, c.buf = string(c.buf[:n]), c.buf[n:]
	}
}

func (c *coder) tag(t *keys.Tag) {
	if c.writing {
		c.buf = append(c.buf, t[:]...)
	} else {
		c.buf = c.buf[copy(t[:], c.buf):]
	}
}

func (c *coder) blob(b *event.Blob, base uint64) {
	number(c, &b.Len)
	if b.Len == 0 {
		return
	}
	since := b.Seq - base
	number(c, &b.Off)
	number(c, &since)
	if !c.writing {
		b.Seq = base + since
	}
}

// OfTenant reports whether a row, or a message that it was made from, is of a tenant.
func (r *Row) OfTenant(tenant keys.Tag) bool {
	return r.Tenant == tenant || len(r.Ancestors) > 0 && r.has(tenant)
}
