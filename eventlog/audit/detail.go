package audit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/tidwall/gjson"
)

// Detail keys that mean the same under every action.
const (
	KeyIDs     = "ids"     // message ids, as Ranges text
	KeyTags    = "tags"    // keyed tags, in hex
	KeyThrough = "through" // of a Prune entry: the last entry removed
	KeyHash    = "hash"    // of a Prune entry: that entry's hash
)

// Detail holds an entry's counts, states, codes and hashes: never content or
// an identifier. It is written in the order of its keys.
type Detail map[string]Value

// A Value is a string, an integer, a bool or a list of strings.
type Value struct {
	kind   kind
	text   string
	number int64
	list   []string
}

type kind uint8

const (
	kindText kind = iota
	kindInt
	kindBool
	kindList
)

// Text makes a string value.
func Text[S ~string](s S) Value { return Value{text: string(s)} }

// Int makes an integer value.
func Int[N ~int | ~int32 | ~int64 | ~uint32 | ~uint64](n N) Value {
	return Value{kind: kindInt, number: int64(n)}
}

// Bool makes a bool value.
func Bool(b bool) Value {
	if b {
		return Value{kind: kindBool, number: 1}
	}
	return Value{kind: kindBool}
}

// List makes a list value.
func List(items ...string) Value {
	return Value{kind: kindList, list: append([]string(nil), items...)}
}

// IDs makes the value for KeyIDs.
func IDs(r Ranges) Value { return Text(r.String()) }

// Text returns a string value, or "".
func (v Value) Text() string { return v.text }

// Int returns an integer value, or 0.
func (v Value) Int() int64 {
	if v.kind != kindInt {
		return 0
	}
	return v.number
}

// Bool returns a bool value, or false.
func (v Value) Bool() bool { return v.kind == kindBool && v.number == 1 }

// List returns a list value, or nil.
func (v Value) List() []string { return v.list }

// IDs returns the message ids under KeyIDs, if any.
func (d Detail) IDs() (Ranges, error) { return ParseRanges(d[KeyIDs].text) }

// Tags returns the keyed tags under KeyTags, if any.
func (d Detail) Tags() []string { return d[KeyTags].list }

// String gives `key=value` pairs on one line that is safe for a terminal.
func (d Detail) String() string {
	pairs := make([]string, 0, len(d))
	for _, key := range slices.Sorted(maps.Keys(d)) {
		pairs = append(pairs, quoteIf(key, ` ="`)+"="+d[key].String())
	}
	return strings.Join(pairs, " ")
}

// String quotes whatever could be taken for the end of the value.
func (v Value) String() string {
	switch v.kind {
	case kindText:
		return quoteIf(v.text, ` ="`)
	case kindList:
		items := make([]string, len(v.list))
		for i, item := range v.list {
			items[i] = quoteIf(item, ` ",`)
		}
		return strings.Join(items, ",")
	default:
		return string(v.appendJSON(nil))
	}
}

func quoteIf(s, special string) string {
	quoted := strconv.Quote(s)
	if s == "" || len(quoted) != len(s)+2 || strings.ContainsAny(s, special) {
		return quoted
	}
	return s
}

// MarshalJSON gives `{}` for a nil Detail, so readers always find an object.
func (d Detail) MarshalJSON() ([]byte, error) { return d.appendJSON(nil), nil }

// MarshalJSON implements json.Marshaler.
func (v Value) MarshalJSON() ([]byte, error) { return v.appendJSON(nil), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (v *Value) UnmarshalJSON(data []byte) (err error) {
	*v, err = parseValue(gjson.ParseBytes(data))
	return err
}

func (d Detail) appendJSON(b []byte) []byte {
	b = append(b, '{')
	for i, key := range slices.Sorted(maps.Keys(d)) {
		if i > 0 {
			b = append(b, ',')
		}
		b = d[key].appendJSON(append(appendString(b, key), ':'))
	}
	return append(b, '}')
}

func (v Value) appendJSON(b []byte) []byte {
	switch v.kind {
	case kindInt:
		return strconv.AppendInt(b, v.number, 10)
	case kindBool:
		return strconv.AppendBool(b, v.Bool())
	case kindList:
		b = append(b, '[')
		for i, item := range v.list {
			if i > 0 {
				b = append(b, ',')
			}
			b = appendString(b, item)
		}
		return append(b, ']')
	default:
		return appendString(b, v.text)
	}
}

// appendString writes a JSON string in printable ASCII. encoding/json lets
// DEL, C1 and bidi controls through, and a line has to cross terminals and
// syslog relays with every byte intact.
func appendString(b []byte, s string) []byte {
	b = append(b, '"')
	for _, r := range s {
		switch r {
		case '"', '\\':
			b = append(b, '\\', byte(r))
		case '\n':
			b = append(b, `\n`...)
		default:
			b = appendASCII(b, r)
		}
	}
	return append(b, '"')
}

// appendASCII escapes, as JSON does, whatever is not printable ASCII.
func appendASCII(b []byte, r rune) []byte {
	if ' ' <= r && r <= '~' {
		return append(b, byte(r))
	}
	for _, unit := range utf16.AppendRune(nil, r) {
		b = fmt.Appendf(b, `\u%04x`, unit)
	}
	return b
}

var errValue = errors.New("a detail must be a string, an integer, a bool or a list of strings")

func parseValue(r gjson.Result) (Value, error) {
	switch {
	case r.Type == gjson.String:
		return Text(r.Str), nil
	case r.IsBool():
		return Bool(r.Bool()), nil
	case r.IsArray():
		v := Value{kind: kindList}
		for _, item := range r.ForEach {
			if item.Type != gjson.String {
				return Value{}, errValue
			}
			v.list = append(v.list, item.Str)
		}
		return v, nil
	}
	n, err := strconv.ParseInt(r.Raw, 10, 64)
	if err != nil {
		return Value{}, errValue
	}
	return Int(n), nil
}
