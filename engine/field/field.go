// Package field owns what is read from a message whatever its format: the
// values of a channel's fields, and where one message ends and the next begins
// in a file or a request. No error from this package quotes a message.
package field

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"ebb/engine/hl7"
)

// The formats that a channel can have.
const (
	HL7  = "hl7"
	JSON = "json"
	Raw  = "raw"
)

// Spec defines one field.
type Spec struct {
	Name  string
	Paths []string
	Type  Type // "" is Text
}

// Values holds, for each spec of a Set in order, its distinct non-empty values
// in the order they were met.
type Values [][]string

// Fault is a field with a value that could not be read.
type Fault struct {
	Field string
	Cause error
}

// Error names the fields that could not be read. It comes with the Values that could.
type Error struct{ Faults []Fault }

func (e *Error) Error() string {
	parts := make([]string, len(e.Faults))
	for i, f := range e.Faults {
		parts[i] = fmt.Sprintf("field %s: %v", f.Field, f.Cause)
	}
	return strings.Join(parts, "; ")
}

// Has reports whether the field called name is among the faults.
func (e *Error) Has(name string) bool {
	return slices.ContainsFunc(e.Faults, func(f Fault) bool { return f.Field == name })
}

// Set is a channel's fields, ready to be read. It is safe for concurrent use.
type Set struct {
	specs []Spec
	joins [][]join // for each spec of an HL7 channel, its paths
}

// Compile checks specs against a channel's format.
func Compile(format string, specs []Spec) (*Set, error) {
	if format != HL7 && format != JSON && format != Raw {
		return nil, errFormat(format)
	}
	s := &Set{specs: slices.Clone(specs), joins: make([][]join, len(specs))}
	for i, spec := range specs {
		var err error
		if s.Index(spec.Name) != i {
			err = errors.New("it is defined twice")
		} else {
			s.joins[i], err = compile(format, spec)
		}
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", spec.Name, err)
		}
	}
	return s, nil
}

func errFormat(format string) error {
	return fmt.Errorf("unknown format %q; use hl7, json or raw", format)
}

func compile(format string, spec Spec) (joins []join, err error) {
	switch {
	case format == Raw:
		return nil, errors.New("a raw channel has no fields; set format to hl7 or json")
	case len(spec.Paths) == 0:
		return nil, errors.New("it has no path")
	case !slices.Contains([]Type{"", Text, Datetime, Bool}, spec.Type):
		return nil, fmt.Errorf("unknown type %q; use text, datetime or bool", spec.Type)
	}
	for _, path := range spec.Paths {
		if format == JSON {
			err = checkJSONPath(path)
		} else {
			var j join
			j, err = parseJoin(path)
			joins = append(joins, j)
		}
		if err != nil {
			return nil, err
		}
	}
	return joins, nil
}

// Specs returns the specs in the order of Values. The caller must not modify them.
func (s *Set) Specs() []Spec { return s.specs }

// Index returns the place in Values of the field called name, or -1.
func (s *Set) Index(name string) int {
	return slices.IndexFunc(s.specs, func(spec Spec) bool { return spec.Name == name })
}

// FromHL7 reads the fields of m. An error is an *Error, and comes with the
// values that could be read.
func (s *Set) FromHL7(m *hl7.Message) (Values, error) {
	c := newCollector(s.specs)
	for i, spec := range s.specs {
		for _, j := range s.joins[i] {
			for r := range m.Repetitions(j[0]) {
				if text := j.read(r, spec.Type); text != "" {
					c.add(spec.Type.fromHL7(text))
				}
			}
		}
		c.next()
	}
	return c.result()
}

// collector gathers the values of one spec after another.
type collector struct {
	specs  []Spec
	values Values
	all    []string // backs every list in values
	start  int      // where the current spec's values start in all
	seen   map[string]struct{}
	faults []Fault
}

func newCollector(specs []Spec) collector {
	return collector{specs: specs, values: make(Values, 0, len(specs)), all: make([]string, 0, len(specs)+1)}
}

func (c *collector) add(value string, err error) {
	if err != nil {
		name := c.specs[len(c.values)].Name
		if len(c.faults) == 0 || c.faults[len(c.faults)-1].Field != name {
			c.faults = append(c.faults, Fault{name, err})
		}
		return
	}
	if value != "" && c.isNew(value) {
		c.all = append(c.all, value)
	}
}

func (c *collector) isNew(value string) bool {
	const few = 16 // past this, searching the list for each value would be quadratic
	current := c.all[c.start:]
	if len(current) < few {
		return !slices.Contains(current, value)
	}
	if c.seen == nil {
		c.seen = map[string]struct{}{}
		for _, v := range current {
			c.seen[v] = struct{}{}
		}
	}
	_, seen := c.seen[value]
	c.seen[value] = struct{}{}
	return !seen
}

func (c *collector) next() {
	var current []string
	if len(c.all) > c.start {
		current = slices.Clip(c.all[c.start:])
	}
	c.values, c.start, c.seen = append(c.values, current), len(c.all), nil
}

func (c *collector) result() (Values, error) {
	if c.faults != nil {
		return c.values, &Error{c.faults}
	}
	return c.values, nil
}
