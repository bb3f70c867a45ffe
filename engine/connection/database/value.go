package database

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// Kind says how to read a Value's text. Cursors and intents store these numbers.
type Kind uint8

// The kinds. Decimals and times are Text.
const (
	Null Kind = iota
	Text
	Integer
	Float
	Bool // "true" or "false"
	Bytes
	JSON
)

// Value is one value of a row or one argument, as text, so that no digit is lost. The zero Value is NULL.
type Value struct {
	Kind Kind   `msgpack:"k,omitempty"`
	Text string `msgpack:"t,omitempty"`
}

// TextValue is text as a Value.
func TextValue(text string) Value { return Value{Text, text} }

// IntegerValue is a number as a Value.
func IntegerValue(n int64) Value { return Value{Integer, strconv.FormatInt(n, 10)} }

// True reports whether a database answered yes, as a boolean or as a number.
func (v Value) True() bool { return v.Text == "true" || v.Text == "1" }

// argument is the value as a driver takes it.
func (v Value) argument(d Dialect) any {
	switch {
	case v.Kind == Null:
		return nil
	case v.Kind == Bytes:
		return append([]byte{}, v.Text...)
	case d == Postgres:
		return v.Text // the server reads it as whatever type the statement needs
	case v.Kind == Bool:
		return v.True()
	case v.Kind == Integer:
		if n, err := strconv.ParseInt(v.Text, 10, 64); err == nil {
			return n
		}
		if n, err := strconv.ParseUint(v.Text, 10, 64); err == nil && d == MySQL {
			return n
		}
	case v.Kind == Float && d == SQLite:
		// The others read a number's text as a decimal. SQLite has none, and would keep text as text.
		if f, exact := parseFloat(v.Text); exact {
			return f
		}
	}
	return v.Text
}

// parseFloat reports whether a float64 keeps all of a number's digits.
func parseFloat(text string) (float64, bool) {
	f, _ := strconv.ParseFloat(text, 64) // out of range is infinity, which is what 9e999 stands for
	return f, math.IsInf(f, 0) || significant(text) == significant(strconv.FormatFloat(f, 'e', -1, 64))
}

func significant(number string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
}

// scanner takes one column's values from a driver.
type scanner struct {
	kind   Kind                // of the column's values that come as bytes or text
	format func(string) string // if set, rewrites those; for a time.Time it is given RFC 3339
	value  Value
}

// Scan implements sql.Scanner.
func (s *scanner) Scan(src any) error {
	switch v := src.(type) {
	case nil:
		s.value = Value{}
		return nil
	case bool:
		s.value = Value{Bool, strconv.FormatBool(v)}
	case int64:
		s.value = IntegerValue(v)
	case uint64:
		s.value = Value{Integer, strconv.FormatUint(v, 10)}
	case float32:
		s.value = floatValue(float64(v), 32)
	case float64:
		s.value = floatValue(v, 64)
	case time.Time:
		s.value = TextValue(v.Format(time.RFC3339Nano))
	case string:
		s.value = TextValue(v)
	case []byte:
		s.value = Value{s.kind, string(v)}
	default:
		return fmt.Errorf("the driver gave a value of type %T", src)
	}
	if s.format != nil {
		s.value.Text = s.format(s.value.Text)
	}
	return nil
}

func floatValue(f float64, bits int) Value {
	switch {
	case math.IsInf(f, 1):
		return Value{Float, "Infinity"}
	case math.IsInf(f, -1):
		return Value{Float, "-Infinity"}
	}
	return Value{Float, strconv.FormatFloat(f, 'g', -1, bits)}
}

// reading says what a column's bytes are, and how its values are rewritten, from the driver's name for its type.
func (d Dialect) reading(typeName string) (Kind, func(string) string) {
	switch d {
	case Postgres:
		return postgresReading(typeName)
	case MySQL:
		return mysqlReading(typeName)
	case SQLServer:
		return sqlserverReading(typeName)
	}
	return Bytes, nil
}

// Drivers give a time that has no zone as if it were UTC. These take away what they added.

func withoutZone(stamp string) string { return strings.TrimSuffix(stamp, "Z") }

func dateOnly(stamp string) string {
	date, _, _ := strings.Cut(stamp, "T")
	return date
}

// AppendJSON writes the value for a message. An integer that JavaScript would round is a string, as are NaN and
// the infinities. Bytes, and text that is not UTF-8, are {"base64": "…"}.
func (v Value) AppendJSON(out []byte) []byte {
	const safeInteger = 1<<53 - 1
	switch v.Kind {
	case Integer:
		if n, err := strconv.ParseInt(v.Text, 10, 64); err != nil || n > safeInteger || n < -safeInteger {
			return appendString(out, v.Text)
		}
	case Float:
		if v.Text == "NaN" || strings.HasSuffix(v.Text, "Infinity") {
			return appendString(out, v.Text)
		}
		return append(out, v.Text...)
	case JSON:
		return append(out, gjson.Get(v.Text, "@ugly").Raw...)
	}
	return v.AppendExact(out)
}

// AppendExact writes the value so that Decode gives it back, kind and all. A column of SQLite can hold any kind.
func (v Value) AppendExact(out []byte) []byte {
	switch {
	case v.Kind == Null:
		return append(out, "null"...)
	case v.Kind == Integer, v.Kind == Bool:
		return append(out, v.Text...)
	case v.Kind == Float && v.Text != "NaN":
		number := strings.Replace(v.Text, "Infinity", "9e999", 1)
		if !strings.ContainsAny(number, ".eE") {
			number += ".0"
		}
		return append(out, number...)
	case v.Kind != Bytes && utf8.ValidString(v.Text):
		return appendString(out, v.Text)
	}
	out = base64.StdEncoding.AppendEncode(append(out, `{"base64":"`...), []byte(v.Text))
	if v.Kind != Bytes {
		return append(out, `","text":true}`...)
	}
	return append(out, `"}`...)
}

func appendString(out []byte, text string) []byte {
	const hex = "0123456789abcdef"
	out = append(out, '"')
	start := 0
	for i := range len(text) {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		out = append(out, text[start:i]...)
		start = i + 1
		if short := strings.IndexByte("\"\\\n\r\t", c); short >= 0 {
			out = append(out, '\\', `"\nrt`[short])
		} else {
			out = append(out, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(out, text[start:]...), '"')
}

// Decode reads a JSON value as an argument. An object or an array is its own JSON text, except {"base64": "…"}.
func Decode(raw json.RawMessage) Value { return FromJSON(gjson.ParseBytes(raw)) }

// FromJSON is Decode for a value that is parsed already.
func FromJSON(j gjson.Result) Value {
	switch j.Type {
	case gjson.Null:
		return Value{}
	case gjson.String:
		return TextValue(j.Str)
	case gjson.True, gjson.False:
		return Value{Bool, strconv.FormatBool(j.Bool())}
	case gjson.Number:
		if strings.ContainsAny(j.Raw, ".eE") {
			return Value{Float, j.Raw}
		}
		return Value{Integer, j.Raw}
	}
	if kind, encoded := base64Form(j); encoded.Type == gjson.String {
		if decoded, err := base64.StdEncoding.DecodeString(encoded.Str); err == nil {
			return Value{kind, string(decoded)}
		}
	}
	return Value{JSON, j.Raw}
}

// base64Form returns the member "base64" of an object that has the form of bytes, and the kind that it decodes to.
// For any other value, encoded does not exist.
func base64Form(j gjson.Result) (kind Kind, encoded gjson.Result) {
	members := j.Map()
	kind, size := Bytes, 1
	if members["text"].Type == gjson.True {
		kind, size = Text, 2
	}
	if len(members) == size {
		encoded = members["base64"]
	}
	return kind, encoded
}

// IsBadBase64 reports whether FromJSON left as JSON a value that has the form of bytes.
func (v Value) IsBadBase64() bool {
	if v.Kind != JSON {
		return false
	}
	_, encoded := base64Form(gjson.Parse(v.Text))
	return encoded.Exists()
}

// AsJSON is FromJSON for a parameter that takes JSON, where a string stays a string. One that starts as an object or
// an array does is JSON text, as JSON.stringify gives it.
func AsJSON(j gjson.Result) Value {
	text := strings.TrimSpace(j.Str)
	if j.Type == gjson.Null || strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") {
		return FromJSON(j)
	}
	return Value{JSON, j.Raw}
}
