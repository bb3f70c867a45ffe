package script

import (
	"maps"
	"slices"

	"github.com/dop251/goja"
)

// runContext is a transform's ctx. It makes each property on first use, since most scripts use none.
type runContext struct {
	runner *runner
	in     Input
	meta   goja.Value // nil until the script touches it
}

var contextKeys = []string{"channel", "received", "meta"}

func (c *runContext) Get(key string) goja.Value {
	vm := c.runner.vm
	switch key {
	case "channel":
		return vm.ToValue(c.in.Channel)
	case "received":
		return c.runner.construct("Date", vm.ToValue(c.in.Received.UnixMilli()))
	case "meta":
		if c.meta == nil {
			meta := vm.NewObject()
			for _, name := range slices.Sorted(maps.Keys(c.in.Meta)) {
				_ = putData(meta, name, vm.ToValue(c.in.Meta[name])) // a new object takes any property
			}
			c.meta = meta
		}
		return c.meta
	}
	return nil
}

func (c *runContext) Set(key string, value goja.Value) bool {
	if key != "meta" {
		c.runner.throw("TypeError", "ctx.%s cannot be set: keep your own values in ctx.meta", key)
	}
	c.meta = value
	return true
}

func (c *runContext) Has(key string) bool { return slices.Contains(contextKeys, key) }
func (c *runContext) Delete(string) bool  { return false }
func (c *runContext) Keys() []string      { return contextKeys }
