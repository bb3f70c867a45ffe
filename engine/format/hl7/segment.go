package hl7

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Segment is one segment of a message. It stays valid as others are added and removed.
type Segment struct {
	message    *Message
	text, end  []byte // replaced, never written to, so clones can share them
	prev, next *Segment
	removed    bool

	continuations []continuation
}

// list holds the segments once a message is changed or read by index. It is
// linked so that a loop that adds or removes a segment at each step is linear.
type list struct {
	first, last *Segment
	byName      map[string][]*Segment // filled on demand
}

var errRemoved = errors.New("the segment is not in this message")

func (m *Message) segments() *list {
	if m.list != nil {
		return m.list
	}
	count := 0
	for range m.lines(m.body) {
		count++
	}
	all := make([]Segment, 0, count)
	for text, end := range m.lines(m.body) {
		// An ADD that follows the header goes on with an earlier message.
		if len(all) > 1 && len(text) > 3 && m.isNamed(text, "ADD") {
			all[len(all)-1].extend(text, end)
		} else {
			all = append(all, Segment{message: m, text: text, end: end})
		}
	}
	for i := 1; i < len(all); i++ {
		all[i-1].next, all[i].prev = &all[i], &all[i-1]
	}
	m.list = &list{first: &all[0], last: &all[len(all)-1], byName: map[string][]*Segment{}}
	return m.list
}

// named returns the segments called name in order, or all of them for "". The caller must not modify the list.
func (m *Message) named(name string) []*Segment {
	l := m.segments()
	named, known := l.byName[name]
	if !known {
		for s := l.first; s != nil; s = s.next {
			if name == "" || m.isNamed(s.text, name) {
				named = append(named, s)
			}
		}
		if name != "" {
			l.byName[name] = named
		}
	}
	return named
}

// join returns the segments as one text, which the caller must not modify.
func (m *Message) join() []byte {
	if m.list == nil {
		return m.body
	}
	size := 0
	for s := m.list.first; s != nil; s = s.next {
		size += len(s.text) + len(s.end)
	}
	out := make([]byte, 0, size)
	for s := m.list.first; s != nil; s = s.next {
		out = append(s.appendTo(out), s.end...)
	}
	return out
}

// segmentBefore returns the segment that after names: "OBX[2]", "OBX" for the last of them, or "" for the last of all.
func (m *Message) segmentBefore(after string) (*Segment, error) {
	if after == "" {
		return m.segments().last, nil
	}
	p, err := parseSegmentPath(after)
	if err != nil {
		return nil, err
	}
	named := m.named(p.Segment)
	if p.Index == All {
		p.Index = len(named) - 1
	}
	if p.Index < 0 || p.Index >= len(named) {
		return nil, fmt.Errorf("cannot add a segment after %s: the message has %d %s segments", after, len(named), p.Segment)
	}
	return named[p.Index], nil
}

// AddAfter adds text, one segment in the message's delimiters, after s.
func (s *Segment) AddAfter(text string) (*Segment, error) {
	held, err := s.message.hold(strings.TrimRight(text, "\r\n"))
	if err != nil {
		return nil, fmt.Errorf("cannot add the segment: %w", err)
	}
	if breaksSegment(held) {
		return nil, errors.New("cannot add the segment: it holds a line end; add one segment at a time")
	}
	return s.addAfter(&Segment{message: s.message, text: held})
}

// copyAfter adds a copy of a segment of any message after s, byte for byte where the two messages are written alike.
func (s *Segment) copyAfter(original *Segment) (*Segment, error) {
	m, from := s.message, original.message
	if from.charset == m.charset && from.delimiters() == m.delimiters() {
		return s.addAfter(&Segment{message: m, text: original.text, continuations: original.continuations})
	}
	text := original.Text()
	if err := from.checkDecoded(text); err != nil {
		return nil, fmt.Errorf("cannot add the segment: %w", err)
	}
	return s.AddAfter(text)
}

func (s *Segment) addAfter(added *Segment) (*Segment, error) {
	m := s.message
	if s.removed {
		return nil, errRemoved
	}
	switch added.Name() {
	case "":
		return nil, fmt.Errorf("cannot add the segment: it must start with three capitals or digits and %q", m.field)
	case "MSH":
		return nil, errors.New("cannot add a second MSH segment; return two messages instead")
	}
	m.insert(added, s)
	return added, nil
}

func (m *Message) insert(s, after *Segment) {
	l, name := m.list, s.Name()
	if named, known := l.byName[name]; known {
		if len(named) == 0 || after == l.last || after.lastNamed(name) == named[len(named)-1] {
			l.byName[name] = append(named, s)
		} else {
			delete(l.byName, name)
		}
	}
	s.prev, s.next = after, after.next
	if after == l.last {
		l.last = s
	} else {
		after.next.prev = s
	}
	after.next = s
	// The new segment takes over the old line end, so the message ends as it did.
	s.end, after.end = after.end, []byte(m.lineEnd)
	m.raw = nil
}

// lastNamed returns the nearest segment called name at or before s, or nil.
func (s *Segment) lastNamed(name string) *Segment {
	for s != nil && !s.message.isNamed(s.text, name) {
		s = s.prev
	}
	return s
}

// RemoveSegment removes the segment that path names ("OBX[2]"), or all of that
// name ("OBX"), and returns how many it removed.
func (m *Message) RemoveSegment(path string) (int, error) {
	p, err := parseSegmentPath(path)
	if err != nil {
		return 0, err
	}
	if p.Segment == "MSH" {
		return 0, errRemoveHeader
	}
	named := m.named(p.Segment)
	switch {
	case p.Index == All:
		for _, s := range named {
			s.unlink()
		}
		m.list.byName[p.Segment] = nil
		return len(named), nil
	case p.Index >= len(named):
		return 0, nil
	}
	named[p.Index].unlink()
	if p.Index < len(named)/2 { // close the gap from the nearer end
		copy(named[1:], named[:p.Index])
		m.list.byName[p.Segment] = named[1:]
	} else {
		m.list.byName[p.Segment] = slices.Delete(named, p.Index, p.Index+1)
	}
	return 1, nil
}

var errRemoveHeader = errors.New("cannot remove the MSH segment")

// Remove takes s out of its message. Removing it again does nothing.
func (s *Segment) Remove() error {
	if s == s.message.list.first {
		return errRemoveHeader
	}
	if s.removed {
		return nil
	}
	s.unlink()
	byName, name := s.message.list.byName, s.Name()
	if named := byName[name]; len(named) > 0 && named[0] == s {
		byName[name] = named[1:]
	} else {
		delete(byName, name)
	}
	return nil
}

func (s *Segment) unlink() {
	m := s.message
	s.prev.next = s.next
	if s.next == nil {
		m.list.last = s.prev
	} else {
		// Whether an LF ends a segment depends on what follows, so the next keeps the end before it.
		s.next.prev, s.prev.end = s.prev, s.end
	}
	s.removed, m.raw = true, nil
}

// Name returns the segment's name, or "" for a line that is no segment.
func (s *Segment) Name() string {
	if name := string(s.text[:min(3, len(s.text))]); isSegmentName(name) && s.message.isNamed(s.text, name) {
		return name
	}
	return ""
}

// Text returns the segment decoded, with its escapes and no line end.
func (s *Segment) Text() string { return s.message.charset.text(s.text) }

// Get is Message.Get within s. The path may leave out the name: "5.1" or "OBX.5.1".
func (s *Segment) Get(path string) (string, error) {
	p, err := s.parsePath(path)
	if err != nil {
		return "", err
	}
	return s.message.read(s.text, p), nil
}

// GetRaw is Message.GetRaw within s, with a path as for Get.
func (s *Segment) GetRaw(path string) (string, error) {
	p, err := s.parsePath(path)
	if err != nil {
		return "", err
	}
	return s.message.charset.text(s.message.cut(s.text, p)), nil
}

// GetAll returns the value at path, as for Get, in every repetition.
func (s *Segment) GetAll(path string) ([]string, error) {
	p, err := s.parsePath(path)
	if err != nil {
		return nil, err
	}
	m := s.message
	var values []string
	for text := range bytes.SplitSeq(m.cut(s.text, wholeField(p)), []byte{m.repetition}) {
		m.noteRead(text)
		values = append(values, Repetition{m, text}.Value(p))
	}
	return values, nil
}

// Set is Message.Set within s, with a path as for Get.
func (s *Segment) Set(path, value string) error { return s.set(path, value, false) }

// SetRaw is Message.SetRaw within s, with a path as for Get.
func (s *Segment) SetRaw(path, text string) error { return s.set(path, text, true) }

func (s *Segment) set(path, value string, raw bool) error {
	p, err := s.parsePath(path)
	if err != nil {
		return err
	}
	if s.removed {
		return errRemoved
	}
	return s.write(p, value, raw)
}

func (s *Segment) parsePath(path string) (Path, error) {
	name := s.Name()
	if path == "" || !isDigit(path[0]) {
		p, err := ParsePath(path)
		if err == nil && (p.Segment != name || p.Index != All) {
			err = fmt.Errorf("path %s is not within this segment; give only the field, like 5.1", p)
		}
		return p, err
	}
	p, r := Path{Segment: name, Index: All}, pathReader{rest: "." + path}
	r.inSegment(&p)
	return p, r.finish(path)
}
