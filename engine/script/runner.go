package script

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/dop251/goja"

	"ebb/engine/hl7"
)

const (
	transformShape = "(msg, ctx) => msg"
	returnHint     = "return the message, a string, an array of them, or null to filter it"
)

// runner is a machine that has evaluated a transform, with the state of the message it is working on.
type runner struct {
	*machine
	main                       goja.Callable
	messageProto, segmentProto *goja.Object

	context *runContext
	msg     goja.Value
}

func newRunner(b *bundle) *runner { return &runner{machine: newMachine(b)} }

func (r *runner) start() (err error) {
	r.main, err = r.evaluate(transformShape)
	return err
}

// forget lets go of the message, so that an idle runner does not keep it in memory.
func (r *runner) forget() { r.context, r.msg, r.console = nil, nil, nil }

// call runs the script on one message and returns its settled value.
func (r *runner) call(in Input) (value goja.Value, err error) {
	if r.main == nil {
		if err := r.start(); err != nil {
			return nil, err
		}
	}
	if show := in.Console; show != nil {
		r.console = func(_, line string) { show(line) }
	}
	r.context = &runContext{runner: r, in: in}
	if r.msg, err = r.present(in); err != nil {
		return nil, r.unreadable(err)
	}
	if value, err = r.main(nil, r.msg, r.vm.NewDynamicObject(r.context)); err != nil {
		return nil, err
	}
	value, done, err := r.settled(value)
	if !done {
		return nil, r.bundle.neverSettles()
	}
	return value, err
}

// present makes the script's msg.
func (r *runner) present(in Input) (msg goja.Value, err error) {
	switch {
	case in.Format == "json":
		return r.fromJSON(bytes.TrimPrefix(in.Body, []byte(hl7.BOM)))
	case in.Format == "raw" && !utf8.Valid(in.Body):
		return nil, errors.New("it is not UTF-8 text, and a string would not keep its bytes")
	case in.Format == "raw":
		return r.vm.ToValue(string(in.Body)), nil
	case in.HL7 == nil:
		if r.context.in.HL7, err = hl7.Parse(in.Body, in.Charset); err != nil {
			return nil, err
		}
	}
	return r.wrapMessage(r.context.in.HL7.Clone()), nil
}

// encode writes HL7 text as its MSH-18 says, and any other text as UTF-8.
func (r *runner) encode(text string) ([]byte, error) {
	original := r.context.in.HL7
	if original == nil {
		return []byte(text), nil
	}
	m, err := original.FromText(text)
	switch {
	case errors.Is(err, hl7.ErrNotHL7):
		return []byte(text), nil
	case err != nil:
		return nil, r.bundle.fail(BadResult, err.Error(), "")
	}
	return m.Bytes(), nil
}

func (m *machine) unreadable(err error) *Error {
	return &Error{Kind: BadInput, File: m.bundle.name, private: err.Error()}
}

func (r *runner) verdict(value goja.Value) (bool, error) {
	yes := value.ToBoolean()
	if !value.StrictEquals(r.vm.ToValue(yes)) {
		return false, r.bundle.fail(BadResult, sortOf(value), "a filter returns true to deliver the message, or false to skip it")
	}
	return yes, nil
}

func (r *runner) result(value goja.Value) (result Result, err error) {
	values := []goja.Value{value}
	// A JSON message that is itself an array is one output, not many.
	if isArray(value) && !value.SameAs(r.msg) {
		count := r.capItems(value)
		if count > maxOutputs {
			return result, r.bundle.fail(BadResult, fmt.Sprintf("more than %d outputs", maxOutputs), "split the message before it is sent")
		}
		values = make([]goja.Value, count)
		for i := range values {
			values[i] = item(value, i)
		}
	}
	size := 0
	for _, value := range values {
		if goja.IsNull(value) {
			continue
		}
		output, err := r.output(value)
		if err != nil {
			return result, err
		}
		if size += len(output); size > max(maxBytes, 2*len(r.context.in.Body)) {
			return result, r.bundle.fail(BadResult, fmt.Sprintf("more than %d MiB of output", maxBytes>>20), "return less")
		}
		result.Outputs = append(result.Outputs, output)
	}
	result.Meta, err = r.meta()
	return result, err
}

func (r *runner) output(value goja.Value) ([]byte, error) {
	in := &r.context.in
	if m, ok := exported[*message](value); ok {
		return m.hl7.Bytes(), nil
	}
	_, isObject := value.(*goja.Object)
	_, isPromise := exported[*goja.Promise](value)
	switch {
	case isPromise:
		return nil, r.bundle.fail(BadResult, "an array of promises", "return Promise.all of it")
	case in.Format == "json" && (isObject || value.SameAs(r.msg)):
		if text := r.toJSON(value); goja.IsString(text) {
			return []byte(text.String()), nil
		}
	case textLength(value) > 0:
		return r.encode(value.String())
	}
	return nil, r.bundle.fail(BadResult, sortOf(value), returnHint)
}

func (r *runner) meta() (json.RawMessage, error) {
	if r.context.meta == nil {
		return nil, nil
	}
	text := r.toJSON(r.context.meta).String()
	switch {
	case !strings.HasPrefix(text, "{"):
		return nil, r.bundle.fail(BadResult, "ctx.meta is not an object", "set its properties, as in ctx.meta.ward = value")
	case len(text) > maxMeta:
		return nil, r.bundle.fail(BadResult, fmt.Sprintf("ctx.meta is over %d MiB", maxMeta>>20), "keep only short values in it")
	}
	return json.RawMessage(text), nil
}

// sortOf names a value's type, and never the value, which may be content.
func sortOf(value goja.Value) string {
	_, isFunction := goja.AssertFunction(value)
	_, isObject := value.(*goja.Object)
	switch {
	case goja.IsUndefined(value):
		return "undefined"
	case goja.IsNull(value):
		return "null"
	case goja.IsString(value) && textLength(value) == 0:
		return "an empty string"
	case goja.IsString(value):
		return "a string"
	case goja.IsNaN(value):
		return "NaN"
	case goja.IsNumber(value), goja.IsBigInt(value):
		return "a number"
	case isFunction:
		return "a function"
	case isArray(value):
		return "an array"
	case isObject:
		return "an object"
	}
	return "a boolean or a symbol"
}
