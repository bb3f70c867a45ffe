package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Spec defines one field.
type Spec struct {
	Name  string
	Paths []string
	Type  Type // "" is Text
	// FromMeta is set for a field with no path, whose values scripts give.
	FromMeta bool
}

// Values holds, for each spec of a Set in order, its distinct non-empty values
// in the order they were met.
type Values [][]string

// Fault is a field with a value that could not be read.
type Fault struct {
	Field string
	Cause error
}

// FieldError names the fields that could not be read. It comes with the Values that could.
type FieldError struct{ Faults []Fault }

func (e *FieldError) Error() string {
	parts := make([]string, len(e.Faults))
	for i, f := range e.Faults {
		parts[i] = fmt.Sprintf("field %s: %v", f.Field, f.Cause)
	}
	return strings.Join(parts, "; ")
}

// Has reports whether the field called name is among the faults.
func (e *FieldError) Has(name string) bool {
	return slices.ContainsFunc(e.Faults, func(f Fault) bool { return f.Field == name })
}

// PathReader adds to c the values that one path has in m.
type PathReader func(m Message, c *Collector)

// Set is a channel's fields, ready to be read. It is safe for concurrent use.
type Set struct {
	specs   []Spec
	readers [][]PathReader // for each spec, one for each of its paths
}

// Compile checks a channel's fields against the format.
func (f *Format) Compile(specs []Spec) (*Set, error) {
	s := &Set{specs: slices.Clone(specs)}
	for i, spec := range specs {
		if s.Index(spec.Name) != i {
			return nil, fmt.Errorf("field %s: it is defined twice", spec.Name)
		}
		readers, err := f.compile(spec)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", spec.Name, err)
		}
		s.readers = append(s.readers, readers)
	}
	return s, nil
}

func (f *Format) compile(spec Spec) ([]PathReader, error) {
	if len(spec.Paths) == 0 && !spec.FromMeta {
		return nil, errors.New("it has no path")
	}
	if !slices.Contains([]Type{"", Text, Datetime, Bool}, spec.Type) {
		return nil, fmt.Errorf("unknown type %q; use text, datetime or bool", spec.Type)
	}
	var readers []PathReader
	for _, path := range spec.Paths {
		read, err := f.Path(path, spec.Type)
		if err != nil {
			return nil, err
		}
		readers = append(readers, read)
	}
	return readers, nil
}

// Index returns the place in Values of the field called name, or -1.
func (s *Set) Index(name string) int {
	return slices.IndexFunc(s.specs, func(spec Spec) bool { return spec.Name == name })
}

// Read returns the fields of m. An error is a *FieldError, and comes with the values that could be read.
func (s *Set) Read(m Message) (Values, error) {
	if len(s.specs) == 0 {
		return Values{}, nil
	}
	c := &Collector{specs: s.specs, values: make(Values, 0, len(s.specs)), all: make([]string, 0, len(s.specs)+1)}
	for _, readers := range s.readers {
		for _, read := range readers {
			read(m, c)
		}
		c.next()
	}
	if c.faults != nil {
		return c.values, &FieldError{c.faults}
	}
	return c.values, nil
}

// Collector gathers the values of one spec after another.
type Collector struct {
	specs  []Spec
	values Values
	all    []string // backs every list in values
	start  int      // where the current spec's values start in all
	seen   map[string]struct{}
	faults []Fault
}

// Add takes one value of the current field, or the reason why it could not be read.
func (c *Collector) Add(value string, err error) {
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

func (c *Collector) isNew(value string) bool {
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

func (c *Collector) next() {
	var current []string
	if len(c.all) > c.start {
		current = slices.Clip(c.all[c.start:])
	}
	c.values = append(c.values, current)
	c.start = len(c.all)
	c.seen = nil
}
