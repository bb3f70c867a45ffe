package hl7

import (
	"fmt"
	"strconv"
	"strings"
)

// All is the Index or Repetition of a path that gives none.
const All = -1

const (
	// maxPosition bounds the delimiters that one Set can add.
	maxPosition = 9999
	// A segment index costs nothing, as Set adds at most one segment.
	maxSegmentIndex = 99_999_999
)

// Path names a place in a message.
type Path struct {
	Segment      string
	Index        int // which segment of that name, from 0, or All
	Field        int // from 1
	Repetition   int // from 0, or All
	Component    int // from 1; 0 for the whole
	Subcomponent int // from 1; 0 for the whole
}

// ParsePath reads a path such as PID.5.1, PID-5.1, OBX[2].5, PID.3[1].1 or PID.3.4.2.
func ParsePath(path string) (Path, error) {
	r := pathReader{rest: path}
	p := r.segment()
	r.inSegment(&p)
	return p, r.finish(path)
}

// parseSegmentPath reads a path that stops at the segment: OBX or OBX[2].
func parseSegmentPath(path string) (Path, error) {
	r := pathReader{rest: path}
	p := r.segment()
	if r.fault != "" || r.rest != "" {
		return p, fmt.Errorf("bad segment name %.40q: write it like OBX, or OBX[2] for the third", path)
	}
	return p, nil
}

// String returns the path in its dotted form.
func (p Path) String() string {
	index := func(n int) string {
		if n == All {
			return ""
		}
		return "[" + strconv.Itoa(n) + "]"
	}
	text := p.Segment + index(p.Index) + "." + strconv.Itoa(p.Field) + index(p.Repetition)
	for _, n := range []int{p.Component, p.Subcomponent} {
		if n > 0 {
			text += "." + strconv.Itoa(n)
		}
	}
	return text
}

// namesDelimiters reports whether p is MSH-1 or MSH-2, which have no parts.
func (p Path) namesDelimiters() bool { return p.Segment == "MSH" && p.Field <= 2 }

func isSegmentName(name string) bool {
	return len(name) == 3 && isCapital(name[0]) &&
		(isCapital(name[1]) || isDigit(name[1])) && (isCapital(name[2]) || isDigit(name[2]))
}

// pathReader consumes a path and remembers its first fault.
type pathReader struct{ rest, fault string }

func (r *pathReader) fail(fault string) {
	if r.fault == "" {
		r.fault = fault
	}
}

func (r *pathReader) finish(path string) error {
	if r.rest != "" {
		r.fail("it has text after its last number")
	}
	if r.fault == "" {
		return nil
	}
	return fmt.Errorf("bad HL7 path %.40q: %s; write it like PID.5.1, OBX[2].5 or PID.3[1].1", path, r.fault)
}

func (r *pathReader) segment() Path {
	if len(r.rest) < 3 || !isSegmentName(r.rest[:3]) {
		r.fail("a segment's name is three capitals or digits")
		return Path{}
	}
	name := r.rest[:3]
	r.rest = r.rest[3:]
	return Path{Segment: name, Index: r.index(maxSegmentIndex)}
}

func (r *pathReader) inSegment(p *Path) {
	p.Field = r.position()
	if p.Field == 0 {
		r.fail("it names no field")
	}
	p.Repetition = r.index(maxPosition)
	p.Component = r.position()
	p.Subcomponent = r.position()
}

func (r *pathReader) position() int {
	if r.rest == "" || (r.rest[0] != '.' && r.rest[0] != '-') {
		return 0
	}
	r.rest = r.rest[1:]
	n := r.number(maxPosition)
	if n == 0 {
		r.fail("fields and components count from 1")
	}
	return n
}

func (r *pathReader) index(limit int) int {
	var found bool
	if r.rest, found = strings.CutPrefix(r.rest, "["); !found {
		return All
	}
	n := r.number(limit)
	if r.rest, found = strings.CutPrefix(r.rest, "]"); !found {
		r.fail("a [ is not closed")
	}
	return n
}

func (r *pathReader) number(limit int) int {
	n, i := 0, 0
	for ; i < len(r.rest) && isDigit(r.rest[i]); i++ {
		n = n*10 + int(r.rest[i]-'0')
		if n > limit {
			r.fail("a number is over the limit of " + strconv.Itoa(limit))
			return 0
		}
	}
	if i == 0 {
		r.fail("a number is missing")
	}
	r.rest = r.rest[i:]
	return n
}
