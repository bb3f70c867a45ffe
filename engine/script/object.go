package script

import (
	"errors"

	"github.com/dop251/goja"

	"ebb/engine/format"
)

// handle is a format.Object as a script sees it: its methods are on its prototype, and nothing can be set on it.
type handle struct {
	machine *machine
	object  format.Object
}

func (h *handle) Get(key string) goja.Value {
	if read := h.object.Class().Properties[key]; read != nil {
		return h.machine.vm.ToValue(read(h.object))
	}
	return nil
}

func (h *handle) Set(key string, _ goja.Value) bool {
	h.machine.throw("TypeError", "%s cannot be assigned: %s", key, h.object.Class().Hint)
	return false
}

func (*handle) Has(string) bool    { return false }
func (*handle) Delete(string) bool { return false }
func (*handle) Keys() []string     { return nil }

// objectOf returns the Go value behind a JavaScript value, or nil.
func objectOf(value goja.Value) format.Object {
	if h, ok := exported[*handle](value); ok {
		return h.object
	}
	return nil
}

func (m *machine) wrap(object format.Object) goja.Value {
	wrapped := m.vm.NewDynamicObject(&handle{m, object})
	_ = wrapped.SetPrototype(m.prototype(object.Class())) // a dynamic object takes any
	return wrapped
}

func (m *machine) prototype(class *format.Class) *goja.Object {
	if known := m.prototypes[class]; known != nil {
		return known
	}
	prototype := m.vm.NewObject()
	for name, method := range class.Methods {
		m.define(prototype, name, m.bind(class, name, method))
	}
	m.define(prototype, "toJSON", prototype.Get("toString"))
	m.prototypes[class] = prototype
	return prototype
}

func (m *machine) bind(class *format.Class, name string, method format.Method) native {
	return func(call goja.FunctionCall) goja.Value {
		this := objectOf(call.This)
		if this == nil || this.Class() != class {
			m.throw("TypeError", "%s was taken off its object: call it as msg.%[1]s(…)", name)
		}
		result, err := method(this, &arguments{m, call})
		m.check(err)
		if object, ok := result.(format.Object); ok && object == this {
			return call.This
		}
		return m.toValue(result)
	}
}

func (m *machine) toValue(value format.Value) goja.Value {
	switch value := value.(type) {
	case format.Object:
		return m.wrap(value)
	case []format.Object:
		return toArray(m, value)
	case []string:
		return toArray(m, value)
	}
	return m.vm.ToValue(value)
}

func toArray[T any](m *machine, values []T) goja.Value {
	items := make([]any, len(values))
	for i, value := range values {
		items[i] = m.toValue(value)
	}
	return m.vm.NewArray(items...)
}

// check throws err, if there is one, in the running script.
func (m *machine) check(err error) {
	if err == nil {
		return
	}
	if _, ok := errors.AsType[*format.UsageError](err); ok {
		m.throw("TypeError", "%v", err)
	}
	m.throw("Error", "%v", err)
}

// arguments implements format.Call.
type arguments struct {
	machine *machine
	call    goja.FunctionCall
}

// Text refuses what would turn into "undefined" or "[object Object]" in a patient's record.
func (a *arguments) Text(i int, what string) string {
	value := a.call.Argument(i)
	isNumber := goja.IsNumber(value) && !goja.IsNaN(value)
	if !goja.IsString(value) && !isNumber && !goja.IsBigInt(value) {
		a.machine.throw("TypeError", "argument %d must be %s, not %s", i+1, what, typeName(value))
	}
	return value.String()
}

func (a *arguments) Object(i int) format.Object { return objectOf(a.call.Argument(i)) }
func (a *arguments) IsMissing(i int) bool       { return goja.IsUndefined(a.call.Argument(i)) }
func (a *arguments) IsNull(i int) bool          { return goja.IsNull(a.call.Argument(i)) }
