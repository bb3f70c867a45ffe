// Package format says what Ebb needs from a message format, and holds what all formats share: field types, the
// gathering of messages from a stream, and the shapes in which a script sees a message. Each format is a folder
// below this one, listed in package formats. No error from these packages quotes a message.
package format

import (
	"bytes"
	"encoding/json"
	"iter"
	"strings"
	"time"

	"ebb/eventlog/event"
)

// Format is one entry of the registry, with a codec for one channel's settings. It is safe for concurrent use.
type Format struct {
	Name        string
	Description string
	Number      event.Format // stored with each message, so it never changes
	Extension   string       // of a file, with its dot
	MediaType   string
	Settings    []Setting // the keys of channel.yaml that the format adds
	// Records is set where messages are records. A channel can then have a key, and a message fails if one of its
	// fields cannot be read.
	Records bool

	// Functions are what scripts import from "ebb" under the format's name.
	Functions map[string]Function

	NewCodec func(Options) Codec

	// Set by With.
	Codec
	Options
}

// Setting is one key of channel.yaml that belongs to a format.
type Setting struct {
	Name        string
	Description string
	Hint        string // how to mend a value that Check refuses
	Check       func(value string) error
	// IsMapping is set where the setting maps names to text. It then has no Check, and Options.Mapping reads it.
	IsMapping bool
}

// Options is what a project says about one channel's messages.
type Options struct {
	Values map[string]string // by Setting.Name; each has passed its Check
	Zone   *time.Location    // of a time that has no offset; nil is UTC
}

// Mapping yields the entries of a setting that is a mapping. Values holds each as "setting.name".
func (o Options) Mapping(setting string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for key, value := range o.Values {
			if name, ok := strings.CutPrefix(key, setting+"."); ok && !yield(name, value) {
				return
			}
		}
	}
}

// With returns the format as a channel with these options uses it.
func (f Format) With(options Options) *Format {
	if options.Zone == nil {
		options.Zone = time.UTC
	}
	f.Codec, f.Options = f.NewCodec(options), options
	return &f
}

// Codec reads and writes the messages of one format.
type Codec interface {
	// Scan finds the messages in a stream, and emits each. Callers use Format.Split.
	Scan(s *Scanner)
	// Parse checks one message, which it keeps and never changes.
	Parse(body []byte) (Message, error)
	// Path compiles one path of a field.
	Path(path string, t Type) (PathReader, error)
	// Normalize returns a value that a user typed in the form that Values holds for a field of type t.
	Normalize(t Type, value string) (string, error)

	// Text decodes a body for people to read or search.
	Text(body []byte) string
	// Lines is Text in the form that fixtures are compared in: one segment or member on each line.
	Lines(body []byte) string
	// Fixture returns bodies as a file that an editor can show, and that splits into them again.
	Fixture(bodies [][]byte) []byte

	// View returns a message as a script is given it. parsed is what Parse made of body, or nil.
	View(body []byte, parsed Message) (View, error)
	// FromText encodes a string that a script returned. source is the View.Source of the script's input.
	FromText(text string, source Message) ([]byte, error)
	// FromData encodes an object that a script returned, given as JSON. It may return ErrNoData.
	FromData(data []byte, source Message) ([]byte, error)
}

// Message is a parsed message. Only the codec that made it can read it.
type Message interface {
	Bytes() []byte
}

// Lossy is a Message whose text may not have all its bytes.
type Lossy interface {
	// Undecodable returns an error if some bytes read as U+FFFD. Text with that character must then not be delivered.
	Undecodable() error
}

// Unparsed is the Message of a format that reads its bytes directly.
type Unparsed []byte

// Bytes implements Message.
func (u Unparsed) Bytes() []byte { return u }

// AsJSON returns a body as the data that a script would see, or else its text as a JSON string.
func (f *Format) AsJSON(body []byte) json.RawMessage {
	if f.Records && json.Valid(body) {
		return body
	}
	view, _ := f.View(body, nil) // a body that has no view is given as text
	if view.Names == nil {
		return appendString(nil, f.Text(body))
	}
	object := []byte("{")
	for i, name := range view.Names {
		if i > 0 {
			object = append(object, ',')
		}
		object = appendString(append(appendString(object, name), ':'), view.Values[i])
	}
	return append(object, '}')
}

func appendString(out []byte, text string) []byte {
	encoded, _ := json.Marshal(text) // a string always encodes
	return append(out, encoded...)
}

// JoinLines writes what lines makes of each body, and ends each with one LF.
func JoinLines(bodies [][]byte, lines func(body []byte) string) []byte {
	var all []byte
	for _, body := range bodies {
		all = append(all, bytes.TrimRight([]byte(lines(body)), "\r\n")...)
		all = append(all, '\n')
	}
	return all
}
