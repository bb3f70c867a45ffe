package script

import (
	"crypto/rand"
	"fmt"
	"time"

	"github.com/dop251/goja"

	"ebb/engine/format/formats"
)

// loadModule makes one export of the module "ebb".
func (m *machine) loadModule(name string) goja.Value {
	if name == "time" {
		return m.timeModule()
	}
	module := m.vm.NewObject()
	for name, function := range formats.Named(name).Functions {
		m.define(module, name, func(call goja.FunctionCall) goja.Value {
			result, err := function(&arguments{m, call})
			m.check(err)
			return m.toValue(result)
		})
	}
	return module
}

// Now implements format.Call.
func (a *arguments) Now() time.Time {
	m := a.machine
	if m.current == nil {
		return time.Now().In(m.zone)
	}
	return m.current.in.Received.In(m.zone)
}

// NewID implements format.Call.
func (a *arguments) NewID() string {
	v := a.machine.current
	if v == nil {
		return rand.Text()[:20]
	}
	v.newIDs++
	return fmt.Sprintf("%d-%d", v.messageID(), v.newIDs)
}
