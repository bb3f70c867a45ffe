package hl7

import "slices"

// Segments returns the segments called name in order, or all of them for "".
func (m *Message) Segments(name string) []*Segment { return slices.Clone(m.named(name)) }

// Count returns how many segments are called name.
func (m *Message) Count(name string) int { return len(m.named(name)) }

// AddSegment adds text, one segment in the message's delimiters. It goes after
// the segment that after names ("OBX[2]", or "OBX" for the last of them), or at
// the end if after is empty.
func (m *Message) AddSegment(text, after string) (*Segment, error) {
	previous, err := m.segmentBefore(after)
	if err != nil {
		return nil, err
	}
	return previous.AddAfter(text)
}
