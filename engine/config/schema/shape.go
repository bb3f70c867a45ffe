// Package schema makes JSON Schemas from the code that reads the settings, so that the two cannot differ.
//
// The readers are run over files in which every setting seems to be present. Each setting has a Shape, in which its
// reader notes what it would accept. Every scalar is at fault, so it reads as its default. Where a reader can go
// several ways (a mapping with or without its keys, a scalar or a mapping, one key of several), successive passes
// take each of them.
package schema

import (
	"encoding/json"

	"github.com/google/jsonschema-go/jsonschema"
)

// Survey is the shapes of ebb.yaml and channel.yaml.
type Survey struct {
	Project, Channel *Shape

	pass          int
	lastNewChoice int // the last pass that came to a new choice
}

// NewSurvey calls read, which runs the readers once, until they come to no new choice.
func NewSurvey(read func(*Survey)) *Survey {
	const quietPasses = 64 // more than it takes to come back to any one kind of connector
	s := new(Survey)
	s.Project, s.Channel = s.newShape(), s.newShape()
	for s.pass = 1; s.pass <= s.lastNewChoice+quietPasses; s.pass++ {
		read(s)
	}
	return s
}

func (s *Survey) newShape() *Shape { return &Shape{survey: s, visits: map[string]visit{}} }

// Shape is what the readers accept at one place in a file.
type Shape struct {
	Description string
	Required    bool
	OneOf       []string // keys of which exactly one must be set

	survey     *Survey
	visits     map[string]visit // by choice
	fallback   json.RawMessage
	scalar     *jsonschema.Schema
	item       *Shape // of a list
	entry      *Shape // of a mapping whose keys are the user's
	keys       []string
	properties map[string]*Shape
}

// visit is the last pass that came to a choice, and how many did before it.
type visit struct{ earlier, pass int }

// Visits counts the earlier passes that made the named choice here.
func (s *Shape) Visits(choice string) int {
	last, met := s.visits[choice]
	switch {
	case !met:
		s.survey.lastNewChoice = s.survey.pass
	case last.pass != s.survey.pass:
		last.earlier++
	}
	s.visits[choice] = visit{last.earlier, s.survey.pass}
	return last.earlier
}

// Item notes that the setting can be a list, and returns the shape of its items.
func (s *Shape) Item() *Shape {
	if s.item == nil {
		s.item = s.survey.newShape()
	}
	return s.item
}

// Entry notes that the setting can be a mapping with the user's own keys, and returns the shape of its values.
func (s *Shape) Entry() *Shape {
	if s.entry == nil {
		s.entry = s.survey.newShape()
	}
	return s.entry
}

// Properties notes that the setting can be a mapping with these keys, and returns the shape of each.
func (s *Shape) Properties(keys []string) map[string]*Shape {
	if s.properties == nil {
		s.keys, s.properties = keys, map[string]*Shape{}
	}
	for _, key := range keys {
		if s.properties[key] == nil {
			s.properties[key] = s.survey.newShape()
		}
	}
	return s.properties
}

// Accept notes the form of a scalar. The first note stands, since the readers of special forms go on to read text.
// It does nothing if s is nil, as it is while a real file is read.
func (s *Shape) Accept(form jsonschema.Schema) {
	if s != nil && s.scalar == nil {
		s.scalar = new(form)
	}
}

// AcceptOnly is Accept for a scalar that is one of choices.
func (s *Shape) AcceptOnly(choices ...string) {
	if s == nil {
		return
	}
	var form jsonschema.Schema
	for _, choice := range choices {
		form.Enum = append(form.Enum, choice)
	}
	s.Accept(form)
}

// SetDefault notes the default of a setting, unless s is nil.
func SetDefault[T string | int | int64](s *Shape, fallback T) {
	if s != nil {
		s.fallback, _ = json.Marshal(fallback) // these types cannot fail
	}
}
