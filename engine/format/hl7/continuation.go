package hl7

import "bytes"

// continuation is a place where a segment was broken, and went on in an ADD segment. A Segment's text is joined.
type continuation struct {
	at     int    // in the joined text
	marker []byte // the line end, ADD and the field separator
}

// joinContinuations lists the segments now if any may be continued, since only the list has them joined.
func (m *Message) joinContinuations() {
	if bytes.Contains(m.body, []byte{'A', 'D', 'D', m.field}) {
		m.segments()
	}
}

// extend joins to s the text of an ADD segment, which ends with end.
func (s *Segment) extend(add, end []byte) {
	if s.continuations == nil {
		s.text = bytes.Clone(s.text) // it is still part of the caller's bytes
	}
	marker := append(bytes.Clone(s.end), add[:len("ADD|")]...)
	s.continuations = append(s.continuations, continuation{len(s.text), marker})
	s.text = append(s.text, add[len("ADD|"):]...)
	s.end = end
}

// appendTo adds the segment to out, broken where it came broken, without its line end.
func (s *Segment) appendTo(out []byte) []byte {
	done := 0
	for _, c := range s.continuations {
		out = append(append(out, s.text[done:c.at]...), c.marker...)
		done = c.at
	}
	return append(out, s.text[done:]...)
}

// setText replaces the segment's text, and keeps the continuations that lie outside what changed.
func (s *Segment) setText(text []byte) {
	old := s.text
	s.text = text
	if s.continuations == nil {
		return
	}
	prefix, suffix, shorter := 0, 0, min(len(old), len(text))
	for prefix < shorter && old[prefix] == text[prefix] {
		prefix++
	}
	for prefix+suffix < shorter && old[len(old)-1-suffix] == text[len(text)-1-suffix] {
		suffix++
	}
	var kept []continuation
	for _, c := range s.continuations {
		if c.at <= prefix {
			kept = append(kept, c)
		} else if c.at >= len(old)-suffix {
			kept = append(kept, continuation{c.at + len(text) - len(old), c.marker})
		}
	}
	s.continuations = kept
}
