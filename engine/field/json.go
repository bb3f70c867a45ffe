package field

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"ebb/engine/hl7"
)

// MaxDepth is how deep the arrays and objects of a record may nest.
const MaxDepth = 128

var (
	errDepth     = fmt.Errorf("the JSON nests deeper than the limit of %d levels", MaxDepth)
	errNotUTF8   = errors.New("the JSON is not UTF-8; save or send it as UTF-8")
	errJSONUTF16 = errors.New("the JSON is UTF-16; save or send it as UTF-8")
	errObject    = errors.New("the path names an object; name one of its members")
)

// CheckJSON returns an error unless record is one JSON value, in UTF-8, that
// nests no deeper than MaxDepth.
func CheckJSON(record []byte) error {
	switch {
	case hl7.IsUTF16(record):
		return errJSONUTF16
	case tooDeep(record):
		return errDepth
	case !utf8.Valid(record):
		return errNotUTF8
	case gjson.ValidBytes(record):
		return nil
	}
	// Only the offset is used, since the decoder's text quotes the record.
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal(record, new(json.RawMessage)), &syntax) && syntax.Offset < int64(len(record)) {
		return fmt.Errorf("not valid JSON at byte %d", syntax.Offset)
	}
	return fmt.Errorf("not valid JSON: it is cut short or wrong at its end, byte %d", len(record))
}

func tooDeep(record []byte) bool {
	if bytes.Count(record, []byte("["))+bytes.Count(record, []byte("{")) <= MaxDepth {
		return false
	}
	var n nesting
	for _, c := range record {
		if n.step(c); n.depth > MaxDepth {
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

// checkJSONPath refuses the spellings of other path languages, which gjson
// would take and never match.
func checkJSONPath(path string) error {
	plain := !strings.ContainsAny(path, `\(`)
	if path == "" || strings.HasPrefix(path, "$.") || plain && strings.Index(path, "[") > 0 && !strings.Contains(path, ".[") {
		return fmt.Errorf("bad JSON path %q; write it like patient.id, items.0.id or items.#.id", path)
	}
	return nil
}

// FromJSON reads the fields of a record that has passed CheckJSON. An error is
// an *Error, and comes with the values that could be read.
func (s *Set) FromJSON(record []byte) (Values, error) {
	c := newCollector(s.specs)
	for _, spec := range s.specs {
		for _, path := range spec.Paths {
			c.addJSON(spec.Type, gjson.GetBytes(record, path))
		}
		c.next()
	}
	return c.result()
}

func (c *collector) addJSON(t Type, found gjson.Result) {
	switch {
	case found.IsArray():
		found.ForEach(func(_, element gjson.Result) bool {
			c.addJSON(t, element)
			return true
		})
	case found.IsObject():
		c.add("", errObject)
	case found.Type == gjson.String:
		c.add(t.fromText(found.Str))
	case found.Type != gjson.Null:
		c.add(t.fromText(found.Raw)) // as written, so that large integers stay exact
	case found.Exists() && t == Bool:
		c.add("false", nil)
	}
}
