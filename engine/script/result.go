package script

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/dop251/goja"

	"ebb/engine/format"
)

const returnHint = "return the message, a string, an array of them, or null to filter it"

// conclude reads what the script returned, unless that is a promise which still waits for lookups.
func (v *invocation) conclude(returned goja.Value, as role) (waiting bool, err error) {
	value, done, err := v.settled(returned)
	switch {
	case err != nil:
		return false, err
	case !done && len(v.lookups) > 0:
		return true, nil
	case !done:
		return false, v.bundle.neverSettles()
	}
	return false, v.read(value, as)
}

func (v *invocation) read(value goja.Value, as role) (err error) {
	thrown := v.enter(func() {
		if v.rejection == nil {
			err = as.read(v, value)
		}
		if err == nil {
			err = v.readMeta()
		}
	})
	return cmp.Or(thrown, err)
}

// outcome is what the caller is told, given why the run failed, if it did.
func (v *invocation) outcome(err error) (Result, error) {
	switch {
	case err != nil && v.repliedToFailure:
		return Result{Reply: v.result.Reply, ReplyHead: v.result.ReplyHead}, err
	case err != nil:
		return Result{}, err
	case v.rejection != nil:
		return v.result, v.rejection
	}
	return v.result, nil
}

func (v *invocation) badResult(cause, hint string) error {
	return v.bundle.fail(BadResult, cause, hint)
}

func (v *invocation) readVerdict(value goja.Value) error {
	v.result.accepted = value.ToBoolean()
	if !value.StrictEquals(v.vm.ToValue(v.result.accepted)) {
		return v.badResult(typeName(value), "a filter returns true to deliver the message, or false to skip it")
	}
	return nil
}

func (v *invocation) readOutputs(value goja.Value) error {
	values := []goja.Value{value}
	// A JSON message that is itself an array is one output, not many.
	if isArray(value) && !value.SameAs(v.msg) {
		count := v.capItems(value)
		if count > maxOutputs {
			return v.badResult(fmt.Sprintf("more than %d outputs", maxOutputs), "split the message before it is sent")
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
		output, err := v.output(value)
		if err != nil {
			return err
		}
		size += len(output)
		if size > max(maxBytes, 2*len(v.in.Body)) {
			return v.badResult(fmt.Sprintf("more than %d MiB of output", maxBytes>>20), "return less")
		}
		v.result.Outputs = append(v.result.Outputs, output)
	}
	return nil
}

func (v *invocation) outputFormat() *format.Format { return cmp.Or(v.in.Output, v.in.Format) }

func (v *invocation) output(value goja.Value) ([]byte, error) {
	if _, ok := exported[*goja.Promise](value); ok {
		return nil, v.badResult("an array of promises", "return Promise.all of it")
	}
	to := v.outputFormat()
	output, err := v.encode(value, to)
	switch {
	case errors.Is(err, format.ErrNoData):
		return nil, v.badResult(typeName(value), returnHint)
	case err != nil:
		return nil, v.badResult(err.Error(), "")
	}
	if to.Name != v.in.Format.Name {
		if _, err := to.Parse(output); err != nil {
			return nil, v.badResult(err.Error(), "this destination's format is "+to.Name)
		}
	}
	return output, nil
}

// encode turns a value into a message of the given format.
func (v *invocation) encode(value goja.Value, to *format.Format) (output []byte, err error) {
	if data, ok := exported[[]byte](value); ok {
		if len(data) == 0 {
			return nil, errors.New("an empty Uint8Array")
		}
		return bytes.Clone(data), nil
	}
	_, isObject := value.(*goja.Object)
	message, isMessage := objectOf(value).(format.Message)
	isRecord := v.in.Format.Records && to.Records && value.SameAs(v.msg) // which may be a string or a number
	switch {
	case isMessage:
		output = message.Bytes()
	case isObject, isRecord:
		output, err = v.encodeData(value, to)
	case textLength(value) > 0:
		output, err = to.FromText(value.String(), v.source)
	default:
		err = format.ErrNoData
	}
	if err != nil {
		return nil, err
	}
	if lossy, ok := v.source.(format.Lossy); ok && bytes.Contains(output, []byte("\uFFFD")) {
		err = lossy.Undecodable()
	}
	return output, err
}

func (v *invocation) encodeData(value goja.Value, to *format.Format) ([]byte, error) {
	text := v.toJSON(value)
	if !goja.IsString(text) {
		return nil, format.ErrNoData
	}
	return to.FromData([]byte(text.String()), v.source)
}

func (v *invocation) readMeta() error {
	if v.meta == nil {
		return nil
	}
	text := v.toJSON(v.meta).String()
	switch {
	case !strings.HasPrefix(text, "{"):
		return v.badResult("ctx.meta is not an object", "set its properties, as in ctx.meta.ward = value")
	case len(text) > maxMeta:
		return v.badResult(fmt.Sprintf("ctx.meta is over %d MiB", maxMeta>>20), "keep only short values in it")
	}
	v.result.Meta = []byte(text)
	return nil
}

// typeName names a value's type, and never the value, which may be content.
func typeName(value goja.Value) string {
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
