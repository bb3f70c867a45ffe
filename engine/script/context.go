package script

import (
	"errors"
	"maps"
	"slices"

	"github.com/dop251/goja"

	"ebb/engine/format"
)

// runContext is a script's ctx. It makes each property on first use, since most scripts use none.
type runContext invocation

var (
	contextKeys    = []string{"channel", "received", "meta", "id", "destination", "source"}
	contextMethods = []string{"lookup", "lookupAll", "reject", "reply"}
)

func (c *runContext) Get(key string) goja.Value {
	v, vm := (*invocation)(c), c.vm
	switch key {
	case "channel":
		return vm.ToValue(c.in.Channel)
	case "received":
		return c.newDate(c.in.Received)
	case "meta":
		if c.meta == nil {
			meta := vm.NewObject()
			for _, name := range slices.Sorted(maps.Keys(c.in.Meta)) {
				_ = putData(meta, name, vm.ToValue(c.in.Meta[name])) // a new object takes any property
			}
			c.meta = meta
		}
		return c.meta
	case "id":
		return vm.ToValue(v.messageID())
	case "destination":
		return c.textOrUndefined(c.in.Destination)
	case "source":
		return c.textOrUndefined(c.in.Source)
	case "lookup", "lookupAll":
		return vm.ToValue(func(call goja.FunctionCall) goja.Value { return v.lookup(call, key == "lookupAll") })
	case "reject":
		return vm.ToValue(v.reject)
	case "reply":
		return vm.ToValue(v.reply)
	}
	return nil
}

func (c *runContext) textOrUndefined(text string) goja.Value {
	if text == "" {
		return goja.Undefined()
	}
	return c.vm.ToValue(text)
}

func (c *runContext) Set(key string, value goja.Value) bool {
	if key != "meta" {
		c.throw("TypeError", "ctx.%s cannot be set: keep your own values in ctx.meta", key)
	}
	c.meta = value
	return true
}

func (c *runContext) Has(key string) bool {
	return slices.Contains(contextKeys, key) || slices.Contains(contextMethods, key)
}

func (c *runContext) Delete(string) bool { return false }
func (c *runContext) Keys() []string     { return contextKeys }

func (v *invocation) messageID() uint64 {
	if v.id == 0 && v.in.ID != nil {
		v.id = v.in.ID()
	}
	return v.id
}

// reject fails the message whatever the script then returns, so that leaving out `return` delivers nothing.
func (v *invocation) reject(call goja.FunctionCall) goja.Value {
	reason := clip((&arguments{v.machine, call}).Text(0, "the reason, as a string"))
	if v.rejection == nil {
		v.rejection = &Error{Kind: Rejected, File: v.bundle.name, Reason: reason, private: reason}
		v.rejection = v.bundle.locate(v.rejection, v.vm.CaptureCallStack(0, nil))
	}
	return goja.Null()
}

func (v *invocation) reply(call goja.FunctionCall) goja.Value {
	if !v.in.CanReply {
		v.throw("Error", "ctx.reply cannot be used here: only a channel's own transform can answer the sender, "+
			"and only if the channel has no lookup over the network")
	}
	value := call.Argument(0)
	reply, err := v.encode(value, v.in.Format)
	if errors.Is(err, format.ErrNoData) {
		if _, isObject := value.(*goja.Object); !isObject || !goja.IsString(v.toJSON(value)) {
			v.throw("TypeError", "ctx.reply takes a message, a string or an object, not %s", typeName(value))
		}
		reply, err = []byte(v.toJSON(value).String()), nil
	}
	v.check(err)
	v.result.Reply = reply
	return goja.Null()
}
