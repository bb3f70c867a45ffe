package script

import (
	"sync"
	"time"

	"github.com/dop251/goja"

	"ebb/engine/format"
	"ebb/engine/script/timetext"
)

var dateProgram = sync.OnceValue(func() *goja.Program { return ownProgram("date.js") })

// installDate puts Date in the project's zone when a script first uses it. goja's own Date uses the host's.
func (m *machine) installDate() {
	original := m.vm.Get("Date")
	m.defineLazily("Date", func() goja.Value {
		install, _ := goja.AssertFunction(must(m.vm.RunProgram(dateProgram())))
		offset := func(ms int64) int {
			_, seconds := time.UnixMilli(ms).In(m.zone).Zone()
			return seconds * 1000
		}
		instant := func(wall int64) int64 { return format.InZone(time.UnixMilli(wall).UTC(), m.zone).UnixMilli() }
		label := func(ms int64) string { return time.UnixMilli(ms).In(m.zone).Format("GMT-0700 (MST)") }
		return must(install(nil, original, m.vm.ToValue(offset), m.vm.ToValue(instant), m.vm.ToValue(label)))
	})
}

func (m *machine) newDate(at time.Time) goja.Value {
	return m.construct("Date", m.vm.ToValue(at.UnixMilli()))
}

// timeModule is `time` of the module "ebb".
func (m *machine) timeModule() goja.Value {
	module := m.vm.NewObject()
	m.define(module, "parse", func(call goja.FunctionCall) goja.Value {
		pattern, zone := m.timeOptions(call)
		at, err := timetext.Parse((&arguments{m, call}).Text(0, "a time as text"), pattern, zone)
		m.check(err)
		return m.newDate(at)
	})
	m.define(module, "format", func(call goja.FunctionCall) goja.Value {
		pattern, zone := m.timeOptions(call)
		at, ok := exported[time.Time](call.Argument(0))
		if !ok {
			m.throw("TypeError", "argument 1 must be a valid Date, not %s; time.parse makes one",
				typeName(call.Argument(0)))
		}
		text, err := timetext.Format(at.In(zone), pattern)
		m.check(err)
		return m.vm.ToValue(text)
	})
	return module
}

// timeOptions reads what follows the first argument: a pattern, a zone or both, alone or as { pattern, zone }.
func (m *machine) timeOptions(call goja.FunctionCall) (pattern string, zone *time.Location) {
	first, second := call.Argument(1), call.Argument(2)
	if options, ok := first.(*goja.Object); ok {
		for _, key := range options.Keys() {
			if key != "pattern" && key != "zone" {
				m.throw("TypeError", "the options are pattern and zone, not %s", key)
			}
		}
		first, second = property(options, "pattern"), property(options, "zone")
	}
	if !goja.IsUndefined(first) {
		pattern = first.String()
	}
	if goja.IsUndefined(second) {
		if zone := timetext.FindZone(pattern); zone != nil {
			return "", zone
		}
		return pattern, m.zone
	}
	zone = timetext.FindZone(second.String())
	if zone == nil {
		m.throw("RangeError", "%q is not a time zone; use a name such as America/Chicago, UTC or -06:00", second.String())
	}
	return pattern, zone
}
