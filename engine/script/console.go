package script

import (
	"strings"

	"github.com/dop251/goja"
)

func (m *machine) installConsole() {
	console := m.vm.NewObject()
	for _, level := range []string{"debug", "log", "info", "warn", "error"} {
		m.define(console, level, func(call goja.FunctionCall) goja.Value {
			switch {
			case m.current != nil && m.current.in.Console != nil:
				m.current.in.Console(m.consoleLine(call))
			case m.log != nil:
				m.log(level, m.consoleLine(call))
			}
			return goja.Undefined()
		})
	}
	m.define(m.vm.GlobalObject(), "console", console)
}

func (m *machine) consoleLine(call goja.FunctionCall) string {
	words := make([]string, len(call.Arguments))
	for i, argument := range call.Arguments {
		words[i] = m.describe(argument)
	}
	return clip(strings.Join(words, " "))
}

// describe shows data as JSON, and anything else, a cycle included, as its string.
func (m *machine) describe(value goja.Value) string {
	if object, ok := value.(*goja.Object); ok && (object.ClassName() == "Object" || object.ClassName() == "Array") {
		_ = m.vm.Try(func() {
			if text := m.toJSON(value); goja.IsString(text) && !strings.HasPrefix(text.String(), `"`) {
				value = text
			}
		})
	}
	return value.String()
}
