package hl7

import (
	"bytes"
	"errors"
	"strings"
	"time"

	"ebb/engine/format"
)

// Format is HL7 v2 in its usual encoding, with delimiters.
var Format = format.Format{
	Name:        "hl7",
	Description: "HL7 v2; a file or request may hold many messages, with or without a batch envelope",
	Number:      0,
	Extension:   ".hl7",
	MediaType:   "x-application/hl7-v2+er7",
	Settings: []format.Setting{{
		Name:        "charset",
		Description: "The character set of a message whose MSH-18 names none.",
		Hint:        "use a name such as UTF-8, 8859/1 or windows-1252",
		Check:       checkCharset,
	}},
	Functions: map[string]format.Function{"parse": parseText, "create": create},
	NewCodec:  func(o format.Options) format.Codec { return codec{charset: o.Values["charset"], zone: o.Zone} },
}.With(format.Options{})

type codec struct {
	charset string
	zone    *time.Location
}

func (c codec) Parse(body []byte) (format.Message, error) {
	m, err := Parse(body, c.charset)
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (c codec) Text(body []byte) string {
	m, err := Parse(body, c.charset)
	if err != nil {
		return string(body)
	}
	return m.Text()
}

func (c codec) Lines(body []byte) string { return strings.ReplaceAll(c.Text(WithCR(body)), "\r", "\n") }

func (codec) Fixture(bodies [][]byte) []byte {
	var all []byte
	for _, body := range bodies {
		all = append(all, bytes.ReplaceAll(WithCR(body), []byte("\r"), []byte("\n"))...)
	}
	return all
}

func (c codec) View(body []byte, parsed format.Message) (format.View, error) {
	m, ok := parsed.(*Message)
	if !ok {
		var err error
		m, err = Parse(body, c.charset)
		if err != nil {
			return format.View{}, err
		}
	}
	own := m.Clone()
	own.reads = new(readSet)
	return format.View{Object: own, Source: m}, nil
}

// FromText writes HL7 text as its MSH-18 says, and any other text as UTF-8.
func (c codec) FromText(text string, source format.Message) ([]byte, error) {
	original, ok := source.(*Message)
	if !ok {
		original = c.blank()
	}
	m, err := original.FromText(text)
	switch {
	case errors.Is(err, ErrNotHL7):
		return []byte(text), nil
	case err != nil:
		return nil, err
	}
	return m.Bytes(), nil
}

func (codec) FromData([]byte, format.Message) ([]byte, error) { return nil, format.ErrNoData }

// blank returns an empty message in the channel's character set, from which to derive one that has no original.
func (c codec) blank() *Message {
	m, _ := Parse([]byte(`MSH|^~\&|`), c.charset) // the charset was checked with the channel's settings
	return m
}

// fromUTF16 encodes a message, which has been decoded from UTF-16, as it will be read: as its MSH-18 says.
func (c codec) fromUTF16(text []byte) ([]byte, error) {
	at := max(headerOffset(text), 0)
	plain := &Message{charset: *utf8Charset, raw: text}
	if plain.locate(text[at:]) != nil {
		return text, nil //nolint:nilerr // Parse gives the cause, and the text is kept as a failed message
	}
	if strings.Contains(strings.ToUpper(string(plain.headerField(18))), "UTF-16") {
		err := plain.Set("MSH.18", "UNICODE UTF-8")
		return plain.Bytes(), err
	}
	if c.charset == "" && plain.declared(plain.header) == asciiCharset {
		return text, nil // what breaks its own MSH-18 is read as UTF-8
	}
	m, err := c.blank().FromText(string(text))
	if err != nil {
		return nil, err
	}
	return m.Bytes(), nil
}
