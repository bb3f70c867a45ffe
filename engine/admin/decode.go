package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"ebb/engine/fault"
	"ebb/engine/format"
	"ebb/engine/receive"
)

// Bounds on a request, in bytes.
const (
	maxJSON   = 1 << 20  // a body that names what to do
	maxBulk   = 64 << 20 // an all-or-none send, which the engine holds in memory
	maxHeader = 255      // an idempotency key or a cursor
)

// decode fills request from HTTP. It refuses whatever it would otherwise have
// to ignore (an unknown, repeated or empty value), since a selector that loses
// a part matches more than was meant.
func (b binding) decode(x *exchange, request reflect.Value) error {
	query, err := url.ParseQuery(x.request.URL.RawQuery)
	if err != nil {
		return fault.BadRequest("the query cannot be read").WithHint("percent-encode each value")
	}
	for name, texts := range query {
		p, err := b.at(inQuery).find("query parameter", name)
		if err != nil {
			return err
		}
		if err := p.setTexts(request, texts); err != nil {
			return err
		}
	}
	var body *param
	for _, p := range b {
		switch p.in {
		case inPath:
			err = p.setTexts(request, []string{x.request.PathValue(p.name)})
		case inHeader:
			if text := x.request.Header.Get(p.name); len(text) > maxHeader {
				err = fault.BadRequest("%s is over %d bytes", p.name, maxHeader)
			} else if text != "" {
				err = p.setTexts(request, x.request.Header.Values(p.name))
			}
		case inBody:
			body = &p
		}
		if err != nil {
			return err
		}
	}
	if body != nil {
		err = x.readBody(request, request.FieldByIndex(body.Index))
	} else {
		err = b.decodeJSON(x, request)
	}
	if err != nil {
		return err
	}
	for _, p := range b.at(inJSON) {
		if p.required() && request.FieldByIndex(p.Index).IsZero() {
			return fault.BadRequest("%s is missing", p.name)
		}
	}
	return requireUTF8(request)
}

// readBody fills the field that takes the whole body: with its bytes, or with a reader of them.
func (x *exchange) readBody(request, field reflect.Value) (err error) {
	send, isSend := request.Interface().(receive.SendRequest)
	switch body := field.Addr().Interface().(type) {
	case *[]byte:
		*body, err = x.readAll(x.maxMessage)
	case *io.Reader:
		if isSend && send.AsFile {
			*body = struct{ io.Reader }{x}
		} else {
			*body, err = x.limitedBody(max(maxBulk, x.maxMessage))
		}
	}
	return err
}

func (x *exchange) limitedBody(limit int64) (io.Reader, error) {
	if x.request.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	return http.MaxBytesReader(nil, io.NopCloser(x), limit), nil
}

func (x *exchange) readAll(limit int64) ([]byte, error) {
	body, err := x.limitedBody(limit)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(body)
}

func (b binding) decodeJSON(x *exchange, request reflect.Value) error {
	if x.request.ContentLength == 0 {
		return nil
	}
	limit := int64(maxJSON)
	if slices.ContainsFunc(b, param.isRecord) {
		limit += x.maxMessage
	} else if slices.ContainsFunc(b, func(p param) bool { return p.Tag.Get("holds") == "message" }) {
		limit += 2 * x.maxMessage // escaped, or in base64
	}
	data, err := x.readAll(limit)
	if err != nil {
		return err
	}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte(format.BOM)))
	if len(data) == 0 {
		return nil
	}
	if !utf8.Valid(data) {
		return fault.BadRequest("the body is not UTF-8").WithHint("save it as UTF-8")
	}
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return fault.BadRequest("the body is not JSON: %v", err)
	}
	if data[0] != '{' {
		return fault.BadRequest("the body is not a JSON object")
	}
	// encoding/json would match keys in any case, and let the last of two win.
	params := b.at(inJSON)
	seen := map[string]bool{}
	for key, value := range gjson.ParseBytes(data).ForEach {
		p, err := params.find("key", key.Str)
		if err != nil {
			return err
		}
		if seen[p.name] {
			return fault.BadRequest("%s is given twice", p.name)
		}
		seen[p.name] = true
		if p.isRecord() && int64(len(value.Raw)) > x.maxMessage {
			return &http.MaxBytesError{Limit: x.maxMessage}
		}
		if err := p.setJSON(request.FieldByIndex(p.Index), value); err != nil {
			return err
		}
	}
	return nil
}

func (p param) setJSON(v reflect.Value, value gjson.Result) error {
	if p.isRecord() {
		v.SetBytes([]byte(value.Raw))
		return nil
	}
	err := json.Unmarshal([]byte(value.Raw), v.Addr().Interface())
	_, wrongType := errors.AsType[*json.UnmarshalTypeError](err)
	nullFlag := v.Kind() == reflect.Bool && value.Type == gjson.Null
	if wrongType || nullFlag {
		return fault.BadRequest("%s must be %s", p.name, describe(p.Type))
	}
	if err != nil {
		return fault.BadRequest("%s: %v", p.name, err)
	}
	return p.refuseEmpty(v)
}

func (b binding) find(what, name string) (param, error) {
	if i := slices.IndexFunc(b, func(p param) bool { return p.name == name }); i >= 0 {
		return b[i], nil
	}
	e := fault.BadRequest("there is no %s %.60q here", what, name)
	if len(b) == 0 {
		return param{}, e.WithHint("this route takes none; see /api/openapi.json")
	}
	var names []string
	for _, p := range b {
		names = append(names, p.name)
	}
	return param{}, e.WithHint("this route takes " + strings.Join(names, ", "))
}

func (p param) setTexts(request reflect.Value, texts []string) error {
	v := request.FieldByIndex(p.Index)
	if v.Kind() != reflect.Slice && len(texts) > 1 {
		return fault.BadRequest("%s is given twice", p.name)
	}
	for _, text := range texts {
		if err := p.setText(v, text); err != nil {
			return err
		}
	}
	// An id of 0 in a path cannot widen a selector, so it is answered as a message that does not exist.
	if p.in == inPath && v.CanUint() {
		return nil
	}
	return p.refuseEmpty(v)
}

// setText reads one text into v, or adds it to v if that is a list.
func (p param) setText(v reflect.Value, text string) error {
	if setter, ok := v.Addr().Interface().(interface{ Set(string) error }); ok {
		if err := setter.Set(text); err != nil {
			return fault.BadRequest("%s: %v", p.name, err)
		}
		return nil
	}
	var err error
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
	case reflect.Slice:
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		return p.setText(v.Index(v.Len()-1), text)
	case reflect.Bool:
		var flag bool
		flag, err = strconv.ParseBool(text)
		v.SetBool(flag)
	case reflect.Int, reflect.Int64:
		var n int64
		n, err = strconv.ParseInt(text, 10, v.Type().Bits())
		v.SetInt(n)
	default:
		var n uint64
		n, err = strconv.ParseUint(text, 10, v.Type().Bits())
		v.SetUint(n)
	}
	if err != nil {
		return fault.BadRequest("%s must be %s", p.name, describe(p.Type))
	}
	return nil
}

// refuseEmpty refuses a value that was given but would read as not given.
func (p param) refuseEmpty(v reflect.Value) error {
	switch {
	case v.Kind() == reflect.Bool:
	case v.CanInt() && v.Int() < 1, v.CanUint() && v.Uint() < 1:
		return fault.BadRequest("%s must be a whole number from 1", p.name)
	case v.IsZero(), v.Kind() == reflect.Slice && v.Len() == 0:
		return fault.BadRequest("%s is empty", p.name).WithHint("give it a value, or leave it out")
	case v.Kind() == reflect.Slice:
		for _, item := range v.Seq2() {
			if err := p.refuseEmpty(item); err != nil {
				return err
			}
		}
	}
	return nil
}

// requireUTF8 refuses text that is not UTF-8, which JSON would turn into a value that matches nothing.
func requireUTF8(v reflect.Value) error {
	switch {
	case v.Kind() == reflect.String && !utf8.ValidString(v.String()):
		return fault.BadRequest("a value is not UTF-8").WithHint("set the terminal or the client to UTF-8")
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			if err := requireUTF8(field); err != nil {
				return err
			}
		}
	case v.Kind() == reflect.Slice && !v.Type().Elem().ConvertibleTo(reflect.TypeFor[uint64]()):
		for _, item := range v.Seq2() {
			if err := requireUTF8(item); err != nil {
				return err
			}
		}
	}
	return nil
}

func describe(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Bool:
		return "true or false"
	case reflect.Zero(t).CanInt(), reflect.Zero(t).CanUint():
		return "a whole number from 1"
	case t.Kind() == reflect.Slice:
		return "a list, each item " + describe(t.Elem())
	}
	return "a string"
}
