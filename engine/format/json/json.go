// Package json is the format of JSON records: one value, an array of them, or one on each line.
package json

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"ebb/engine/format"
)

// Format takes each top-level value, or each element of a top-level array, as a message.
var Format = format.Format{
	Name:        "json",
	Description: "JSON; a file or request holds one record, an array of them, or one on each line",
	Number:      1,
	Extension:   ".json",
	MediaType:   "application/json",
	Records:     true,
	NewCodec:    func(o format.Options) format.Codec { return codec{zone: o.Zone} },
}.With(format.Options{})

type codec struct {
	zone *time.Location
}

func (codec) Parse(body []byte) (format.Message, error) {
	if err := Check(body); err != nil {
		return nil, err
	}
	return format.Unparsed(body), nil
}

func (c codec) Normalize(t format.Type, value string) (string, error) {
	return t.Normalize(value, c.zone)
}

func (codec) Text(body []byte) string { return string(body) }

func (codec) Lines(body []byte) string {
	var indented bytes.Buffer
	if json.Indent(&indented, body, "", "  ") != nil {
		return string(body)
	}
	return indented.String()
}

func (c codec) Fixture(bodies [][]byte) []byte { return format.JoinLines(bodies, c.Lines) }

func (codec) View(body []byte, _ format.Message) (format.View, error) {
	return format.View{Data: bytes.TrimPrefix(body, []byte(format.BOM))}, nil
}

func (codec) FromText(text string, _ format.Message) ([]byte, error) { return []byte(text), nil }

func (codec) FromData(data []byte, _ format.Message) ([]byte, error) { return data, nil }

// MaxDepth is how deep the arrays and objects of a record may nest.
const MaxDepth = 128

var (
	errDepth         = fmt.Errorf("the JSON nests deeper than the limit of %d levels", MaxDepth)
	errNotUTF8       = errors.New("the JSON is not UTF-8; save or send it as UTF-8")
	errJSONUTF16     = errors.New("the JSON is UTF-16; save or send it as UTF-8")
	errTrailingComma = errors.New("a trailing comma is not JSON; remove it")
	errComment       = errors.New("a comment is not JSON; remove it")
	errCodeFence     = errors.New("a code fence (```) is not JSON; remove it")
	errSingleQuote   = errors.New("a single quote is not JSON; use double quotes")
	errObject        = errors.New("the path names an object; name one of its members")
)

// Check returns an error unless record is one JSON value, in UTF-8, that
// nests no deeper than MaxDepth.
func Check(record []byte) error {
	switch {
	case format.IsUTF16(record):
		return errJSONUTF16
	case tooDeep(record):
		return errDepth
	case !utf8.Valid(record):
		return errNotUTF8
	case gjson.ValidBytes(record):
		return nil
	}
	// Only the offset is used, since the decoder's text quotes the record.
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(record, new(json.RawMessage)))
	if ok && !strings.HasPrefix(syntax.Error(), "unexpected end") {
		return syntaxError(record, int(syntax.Offset))
	}
	return fmt.Errorf("not valid JSON: it is cut short or wrong at its end, byte %d", len(record))
}

// syntaxError names the place of the first wrong byte, counted from 1, and the usual causes.
func syntaxError(record []byte, offset int) error {
	before, from := record[:offset-1], record[offset-1:]
	place := fmt.Sprintf("not valid JSON at byte %d", offset)
	if line := bytes.Count(before, []byte("\n")); line > 0 {
		place += fmt.Sprintf(", on its line %d", line+1)
	}
	cause := commentOrFence(from)
	closes := from[0] == ']' || from[0] == '}'
	switch {
	case closes && bytes.HasSuffix(bytes.TrimSpace(before), []byte(",")):
		cause = errTrailingComma
	case from[0] == '\'':
		cause = errSingleQuote
	case cause == nil:
		return errors.New(place)
	}
	return fmt.Errorf("%s: %w", place, cause)
}

// commentOrFence returns an error if text starts with a comment or a code fence.
func commentOrFence(text []byte) error {
	switch {
	case bytes.HasPrefix(text, []byte("//")), bytes.HasPrefix(text, []byte("/*")):
		return errComment
	case bytes.HasPrefix(text, []byte("```")):
		return errCodeFence
	}
	return nil
}

func tooDeep(record []byte) bool {
	if bytes.Count(record, []byte("["))+bytes.Count(record, []byte("{")) <= MaxDepth {
		return false
	}
	var n nesting
	for _, c := range record {
		n.step(c)
		if n.depth > MaxDepth {
			return true
		}
	}
	return false
}

// nesting follows the brackets and strings of JSON text, a byte at a time.
type nesting struct {
	depth             int
	inString, escaped bool
}

func (n *nesting) step(c byte) {
	switch {
	case n.escaped:
		n.escaped = false
	case n.inString:
		n.inString, n.escaped = c != '"', c == '\\'
	case c == '"':
		n.inString = true
	case c == '[' || c == '{':
		n.depth++
	case c == ']' || c == '}':
		n.depth--
	}
}

// checkPath refuses the spellings of other path languages, which gjson
// would take and never match.
func checkPath(path string) error {
	plain := !strings.ContainsAny(path, `\(`)
	indexesByBracket := plain && strings.Index(path, "[") > 0 && !strings.Contains(path, ".[")
	if path == "" || strings.HasPrefix(path, "$.") || indexesByBracket {
		return fmt.Errorf("bad JSON path %q; write it like patient.id, items.0.id or items.#.id", path)
	}
	return nil
}

func (c codec) Path(path string, t format.Type) (format.PathReader, error) {
	if err := checkPath(path); err != nil {
		return nil, err
	}
	return func(m format.Message, values *format.Collector) {
		c.collect(values, t, gjson.GetBytes(m.Bytes(), path))
	}, nil
}

func (c codec) collect(values *format.Collector, t format.Type, found gjson.Result) {
	switch {
	case found.IsArray():
		found.ForEach(func(_, element gjson.Result) bool {
			c.collect(values, t, element)
			return true
		})
	case found.IsObject():
		values.Add("", errObject)
	case found.Type == gjson.String:
		values.Add(c.Normalize(t, found.Str))
	case found.Type != gjson.Null:
		values.Add(c.Normalize(t, found.Raw)) // as written, so that large integers stay exact
	case found.Exists() && t == format.Bool:
		values.Add("false", nil)
	}
}
