package hl7

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"
)

// step is one level of a path: the nth part between separators.
type step struct {
	separator byte
	n         int
}

// steps returns the way from a segment down to p; the first depth of them count.
func (s *syntax) steps(p Path) (steps [4]step, depth int) {
	steps = [4]step{
		{s.field, p.Field},
		{s.repetition, max(p.Repetition, 0)},
		{s.component, p.Component - 1},
		{s.subcomponent, p.Subcomponent - 1},
	}
	if p.Segment == "MSH" {
		steps[0].n-- // the separator itself is MSH-1
	}
	switch {
	case p.Subcomponent > 0:
		return steps, 4
	case p.Component > 0:
		return steps, 3
	case p.Repetition != All:
		return steps, 2
	}
	return steps, 1
}

// cut returns the bytes of segment that p names.
func (s *syntax) cut(segment []byte, p Path) []byte {
	steps, depth := s.steps(p)
	if p.namesDelimiters() {
		if len(segment) < 4 || p.Repetition > 0 || p.Component > 1 || p.Subcomponent > 1 {
			return nil
		}
		if p.Field == 1 {
			return segment[3:4]
		}
		depth = 1
	}
	for _, st := range steps[:depth] {
		segment = piece(segment, st.separator, st.n)
	}
	return segment
}

func (m *Message) read(segment []byte, p Path) string {
	text := m.cut(segment, p)
	if p.namesDelimiters() {
		return m.charset.text(text)
	}
	m.noteRead(text)
	if p.Component > 0 {
		text = piece(text, m.subcomponent, 0)
	}
	return m.value(text)
}

func (m *Message) value(text []byte) string { return m.charset.text(m.unescape(text)) }

// Repetition is one repetition of a field.
type Repetition struct {
	message *Message
	text    []byte
}

// Repetitions yields every repetition of p's field in every segment of p's
// name, or only those that p's indexes select.
func (m *Message) Repetitions(p Path) iter.Seq[Repetition] {
	return func(yield func(Repetition) bool) { m.eachRepetition(p, yield) }
}

func (m *Message) eachRepetition(p Path, yield func(Repetition) bool) {
	p = wholeField(p)
	visit := func(segment []byte) bool {
		for text := range bytes.SplitSeq(m.cut(segment, p), []byte{m.repetition}) {
			if !yield(Repetition{m, text}) {
				return false
			}
		}
		return true
	}
	switch {
	case p.Index != All:
		visit(m.find(p))
	case m.list != nil:
		for _, s := range m.named(p.Segment) {
			if !visit(s.text) {
				return
			}
		}
	default:
		for text := range m.lines(m.body) {
			if m.isNamed(text, p.Segment) && !visit(text) {
				return
			}
		}
	}
}

// Value returns the component and subcomponent of r that p names. A component
// gives its first subcomponent, unless that is empty and others are not: an
// authority known only by its OID must not read as no authority.
func (r Repetition) Value(p Path) string {
	m, text := r.message, r.text
	if p.Component > 0 {
		text = piece(text, m.component, p.Component-1)
		if part := piece(text, m.subcomponent, max(p.Subcomponent-1, 0)); len(part) > 0 || p.Subcomponent > 0 {
			text = part
		}
	}
	for len(text) > 0 && (text[len(text)-1] == m.component || text[len(text)-1] == m.subcomponent) {
		text = text[:len(text)-1] // senders are free to leave out empty parts at the end
	}
	return m.value(text)
}

// write sets the value at p, which is in s.
func (s *Segment) write(p Path, value string, raw bool) error {
	m := s.message
	text, err := m.replaced(s.text, p, value, raw)
	if err == nil && s == m.list.first {
		err = m.setHeader(text)
	} else if err == nil {
		s.setText(text)
	}
	if err != nil {
		return fmt.Errorf("cannot set %s: %w", p, err)
	}
	m.raw = nil
	return nil
}

// replaced returns a copy of segment with value at p.
func (m *Message) replaced(segment []byte, p Path, value string, raw bool) ([]byte, error) {
	if p.namesDelimiters() {
		return nil, errors.New("MSH-1 and MSH-2 hold the delimiters")
	}
	encode := m.encodeValue
	if raw {
		encode = m.encodeRaw
	}
	text, err := encode(m.cut(segment, p), p, value)
	if err != nil {
		return nil, err
	}

	steps, depth := m.steps(p)
	start, end := 0, len(segment)
	var padding []byte
	for _, st := range steps[:depth] {
		for ; st.n > 0; st.n-- {
			i := bytes.IndexByte(segment[start:end], st.separator)
			if i < 0 {
				start = end
				break
			}
			start += i + 1
		}
		if i := bytes.IndexByte(segment[start:end], st.separator); i >= 0 {
			end = start + i
		}
		if st.n > 0 && len(text) > 0 {
			if st.separator == unused {
				return nil, errors.New("MSH-2 has no delimiter for that part")
			}
			padding = append(padding, bytes.Repeat([]byte{st.separator}, st.n)...)
		}
	}
	return slices.Concat(segment[:start], padding, text, segment[end:]), nil
}

// encodeRaw is encodeValue for HL7 text.
func (m *Message) encodeRaw(old []byte, p Path, text string) ([]byte, error) {
	if m.charset.text(old) == text {
		return old, nil
	}
	held, err := m.hold(text)
	if err != nil {
		return nil, err
	}
	steps, depth := m.steps(p)
	endsPart := func(st step) bool { return bytes.IndexByte(held, st.separator) >= 0 }
	if breaksSegment(held) || slices.ContainsFunc(steps[:depth], endsPart) {
		return nil, errors.New("the text holds a line end, or a delimiter that would end the part being set")
	}
	return held, nil
}

func breaksSegment(text []byte) bool { return bytes.ContainsAny(text, "\r\n\x0b\x1c") }
