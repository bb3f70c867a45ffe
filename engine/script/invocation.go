package script

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/dop251/goja"

	"ebb/engine/format"
	"ebb/engine/script/hostio"
)

// invocation is one call of a script with one message.
type invocation struct {
	*machine
	in     *Input
	msg    goja.Value
	source format.Message // see format.View

	meta        goja.Value // nil until the script touches it
	id          uint64     // 0 until the script needs it
	newIDs      int
	lookups     []pendingLookup
	lookupCount int
	rejection   *Error
	result      Result
	// repliedToFailure says that the reply is meant for a run that fails, as an imported channel's AE is.
	repliedToFailure bool
}

// begin makes the message the one that the machine is working on.
func (m *machine) begin(in *Input) *invocation {
	m.current = &invocation{machine: m, in: in}
	m.zone = in.Format.Zone
	return m.current
}

// end lets go of the message, so that an idle machine does not keep it in memory.
func (m *machine) end() { m.current = nil }

func (v *invocation) call(main goja.Callable, as role) (value goja.Value, err error) {
	v.msg, err = as.argument(v)
	if err != nil {
		return nil, v.unreadable(err)
	}
	return main(nil, v.msg, v.vm.NewDynamicObject((*runContext)(v)))
}

func (m *machine) unreadable(err error) *Error {
	return &Error{Kind: BadInput, File: m.bundle.name, private: err.Error()}
}

// message makes the script's msg.
func (v *invocation) message() (goja.Value, error) {
	view, err := v.in.Format.View(v.in.Body, v.in.Parsed)
	if err != nil {
		return nil, err
	}
	v.source = view.Source
	switch {
	case view.Object != nil:
		return v.wrap(view.Object), nil
	case view.Names != nil:
		return v.textObject(view.Names, view.Values), nil
	case view.Data != nil:
		return v.fromJSON(view.Data)
	}
	return v.vm.ToValue(view.Text), nil
}

func (m *machine) textObject(names, values []string) *goja.Object {
	object := m.vm.NewObject()
	for i, name := range names {
		_ = putData(object, name, m.vm.ToValue(values[i])) // a new object takes any property
	}
	return object
}

// response makes a response script's first argument.
func (v *invocation) response(r Response) goja.Value {
	headers := v.vm.NewObject()
	for name, values := range hostio.LowerCased(r.Header) {
		_ = putData(headers, name, v.vm.ToValue(values))
	}
	v.define(headers, "get", func(name string) goja.Value {
		return cmp.Or(headers.Get(strings.ToLower(name)), goja.Null())
	})
	response := v.vm.NewObject()
	_ = putData(response, "status", v.vm.ToValue(r.Status))
	_ = putData(response, "headers", headers)
	_ = putData(response, "body", v.vm.ToValue(v.outputFormat().Text(r.Body)))
	v.define(response, "json", func() goja.Value {
		value, err := v.fromJSON(bytes.TrimPrefix(r.Body, []byte(format.BOM)))
		if err != nil {
			v.throw("SyntaxError", "the response is not JSON: %v", err)
		}
		return value
	})
	return response
}
