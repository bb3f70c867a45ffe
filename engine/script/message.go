package script

import (
	"github.com/dop251/goja"

	"ebb/engine/hl7"
)

// handle is the JavaScript face of a Go value: all its methods are on its prototype, and nothing can be set on it.
type handle struct{ runner *runner }

func (handle) Get(string) goja.Value { return nil }
func (handle) Has(string) bool       { return false }
func (handle) Delete(string) bool    { return false }
func (handle) Keys() []string        { return nil }

func (h handle) Set(key string, _ goja.Value) bool {
	h.runner.throw("TypeError", "%s cannot be assigned: change a message with setField(path, value)", key)
	return false
}

type message struct {
	handle
	hl7 *hl7.Message
}

type segment struct {
	handle
	hl7 *hl7.Segment
	of  *message
}

func (s *segment) Get(key string) goja.Value {
	if key == "name" {
		return s.runner.vm.ToValue(s.hl7.Name())
	}
	return nil
}

func (r *runner) wrap(face goja.DynamicObject, prototype *goja.Object) goja.Value {
	object := r.vm.NewDynamicObject(face)
	_ = object.SetPrototype(prototype) // a dynamic object takes any
	return object
}

func (r *runner) wrapMessage(m *hl7.Message) goja.Value {
	if r.messageProto == nil {
		r.messageProto, r.segmentProto = r.messageMethods(), r.segmentMethods()
	}
	return r.wrap(&message{handle{r}, m}, r.messageProto)
}

// methods makes a prototype whose methods get the Go value behind `this`.
func methods[T any](r *runner, table map[string]func(T, goja.FunctionCall) goja.Value) *goja.Object {
	prototype := r.vm.NewObject()
	table["toJSON"] = table["toString"]
	for name, method := range table {
		r.define(prototype, name, func(call goja.FunctionCall) goja.Value {
			this, ok := exported[T](call.This)
			if !ok {
				r.throw("TypeError", "%s was taken off its object: call it as msg.%[1]s(…)", name)
			}
			return method(this, call)
		})
	}
	return prototype
}

func (r *runner) messageMethods() *goja.Object {
	return methods(r, map[string]func(*message, goja.FunctionCall) goja.Value{
		"get": func(m *message, c goja.FunctionCall) goja.Value {
			return r.textOf(m.hl7.Get(r.argument(c, 0, "a path")))
		},
		"getRaw": func(m *message, c goja.FunctionCall) goja.Value {
			return r.textOf(m.hl7.GetRaw(r.argument(c, 0, "a path")))
		},
		"getAll": func(m *message, c goja.FunctionCall) goja.Value {
			path, err := hl7.ParsePath(r.argument(c, 0, "a path"))
			r.check(err)
			var values []any
			for repetition := range m.hl7.Repetitions(path) {
				values = append(values, repetition.Value(path))
			}
			return r.vm.NewArray(values...)
		},
		"setField": func(m *message, c goja.FunctionCall) goja.Value {
			r.check(m.hl7.Set(r.argument(c, 0, "a path"), r.fieldValue(c)))
			return c.This
		},
		"setRaw": func(m *message, c goja.FunctionCall) goja.Value {
			r.check(m.hl7.SetRaw(r.argument(c, 0, "a path"), r.fieldValue(c)))
			return c.This
		},
		"is": func(m *message, c goja.FunctionCall) goja.Value {
			return r.vm.ToValue(m.hl7.Is(r.argument(c, 0, "a message type")))
		},
		"segments":      r.segments,
		"addSegment":    r.addSegment,
		"removeSegment": r.removeSegment,
		"clone":         func(m *message, _ goja.FunctionCall) goja.Value { return r.wrapMessage(m.hl7.Clone()) },
		"toString":      func(m *message, _ goja.FunctionCall) goja.Value { return r.vm.ToValue(m.hl7.Text()) },
	})
}

func (r *runner) segmentMethods() *goja.Object {
	return methods(r, map[string]func(*segment, goja.FunctionCall) goja.Value{
		"get": func(s *segment, c goja.FunctionCall) goja.Value {
			return r.textOf(s.hl7.Get(r.argument(c, 0, "a path")))
		},
		"setField": func(s *segment, c goja.FunctionCall) goja.Value {
			r.check(s.hl7.Set(r.argument(c, 0, "a path"), r.fieldValue(c)))
			return c.This
		},
		"toString": func(s *segment, _ goja.FunctionCall) goja.Value { return r.vm.ToValue(s.hl7.Text()) },
	})
}

func (r *runner) segments(m *message, call goja.FunctionCall) goja.Value {
	name := ""
	if !goja.IsUndefined(call.Argument(0)) {
		name = r.argument(call, 0, "a segment name")
	}
	var found []any
	for _, s := range m.hl7.Segments(name) {
		found = append(found, r.wrapSegment(m, s))
	}
	return r.vm.NewArray(found...)
}

func (r *runner) wrapSegment(m *message, s *hl7.Segment) goja.Value {
	return r.wrap(&segment{handle{r}, s, m}, r.segmentProto)
}

func (r *runner) addSegment(m *message, call goja.FunctionCall) goja.Value {
	var text string
	if copied, ok := exported[*segment](call.Argument(0)); ok {
		text = copied.hl7.Text()
	} else {
		text = r.argument(call, 0, "a segment's text")
	}
	var added *hl7.Segment
	var err error
	if after := r.ownSegment(m, call.Argument(1)); after != nil {
		added, err = after.AddAfter(text)
	} else if goja.IsUndefined(call.Argument(1)) {
		added, err = m.hl7.AddSegment(text, "")
	} else {
		added, err = m.hl7.AddSegment(text, r.argument(call, 1, "a segment or its name"))
	}
	r.check(err)
	return r.wrapSegment(m, added)
}

func (r *runner) removeSegment(m *message, call goja.FunctionCall) goja.Value {
	if s := r.ownSegment(m, call.Argument(0)); s != nil {
		r.check(s.Remove())
	} else {
		_, err := m.hl7.RemoveSegment(r.argument(call, 0, "a segment or its name"))
		r.check(err)
	}
	return call.This
}

// ownSegment returns nil if value is no segment. One of another message is refused: acting on it would leave
// this one silently unchanged.
func (r *runner) ownSegment(m *message, value goja.Value) *hl7.Segment {
	s, ok := exported[*segment](value)
	if !ok {
		return nil
	}
	if s.of != m {
		r.throw("TypeError", "the segment belongs to another message: take it from this one's segments()")
	}
	return s.hl7
}

// argument refuses what would turn into "undefined" or "[object Object]" in a patient's record.
func (r *runner) argument(call goja.FunctionCall, i int, what string) string {
	value := call.Argument(i)
	if !goja.IsString(value) && (!goja.IsNumber(value) || goja.IsNaN(value)) && !goja.IsBigInt(value) {
		r.throw("TypeError", "argument %d must be %s, not %s", i+1, what, sortOf(value))
	}
	return value.String()
}

func (r *runner) fieldValue(call goja.FunctionCall) string {
	if goja.IsNull(call.Argument(1)) {
		return ""
	}
	return r.argument(call, 1, "a string, a number or null")
}

func (r *runner) textOf(text string, err error) goja.Value {
	r.check(err)
	return r.vm.ToValue(text)
}

func (r *runner) check(err error) {
	if err != nil {
		r.throw("Error", "%v", err)
	}
}
