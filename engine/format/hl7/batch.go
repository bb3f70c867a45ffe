package hl7

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"ebb/engine/format"
)

// batch is a file of one batch. Its headers have the delimiters, sender and receiver of its first message.
type batch struct {
	charset   string
	now       time.Time
	separator byte
	count     int
}

func (c codec) NewBatch(now time.Time) format.Batch { return &batch{charset: c.charset, now: now} }

func (b *batch) Add(body []byte) ([]byte, error) {
	body = WithCR(body)
	m, err := Parse(body, b.charset)
	if err != nil {
		return nil, err
	}
	if !IsHeader(body) || bytes.Contains(body, []byte{'\r', 'M', 'S', 'H', m.field}) {
		return nil, errors.New("the output is itself a batch, or several messages; return them as an array")
	}
	b.count++
	if b.count > 1 {
		return body, nil
	}
	b.separator = m.field
	var head []byte
	for _, name := range []string{"FHS", "BHS"} {
		head = append(head, name...)
		for n := 2; n <= 6; n++ {
			head = append(append(head, m.field), m.headerField(n)...)
		}
		head = b.now.AppendFormat(append(head, m.field), timestampLayout)
		head = append(head, '\r')
	}
	return append(m.charset.toWire(head), body...), nil
}

func (b *batch) End() []byte {
	return fmt.Appendf(nil, "BTS%c%d\rFTS%[1]c1\r", b.separator, b.count)
}
