package script

import (
	"embed"
	"fmt"
	"reflect"
	"time"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"

	"ebb/engine/format"
	"ebb/engine/script/bundler"
)

type native = func(goja.FunctionCall) goja.Value

// machine is one JavaScript runtime for one bundle. One goroutine uses it at a time.
type machine struct {
	vm       *goja.Runtime
	bundle   *bundle
	watch    watch
	zone     *time.Location
	current  *invocation              // nil between messages
	log      func(level, line string) // gets console output that the current message's Input does not; nil discards
	onLookup func(*invocation)        // starts a lookup at once; nil leaves it until the script waits

	prototypes map[*format.Class]*goja.Object
	stringify  native
	trampoline goja.Callable
	inside     func()
}

func newMachine(b *bundle) *machine {
	m := &machine{vm: goja.New(), bundle: b, zone: time.UTC, prototypes: map[*format.Class]*goja.Object{}}
	m.watch.vm = m.vm
	m.vm.SetMaxCallStackSize(maxDepth)
	m.vm.SetParserOptions(parser.WithDisableSourceMaps)
	m.trampoline, _ = goja.AssertFunction(m.vm.ToValue(func(goja.FunctionCall) goja.Value {
		inside := m.inside
		m.inside = nil
		inside()
		return goja.Undefined()
	}))
	m.capBuiltins()
	m.exactJSON()
	m.installConsole()
	m.installDate()
	m.define(m.vm.GlobalObject(), bundler.ModuleLoader, m.loadModule)
	return m
}

// enter runs f where it may touch JavaScript values: what they throw comes back as the error, and the promise jobs
// that f queued have run by the time it returns.
func (m *machine) enter(f func()) error {
	m.inside = f
	_, err := m.trampoline(nil)
	return err
}

// watched runs f within the limits. Once isStopped is true, the machine must be thrown away.
func (m *machine) watched(l limits, f func() error) *Error {
	watcher.begin(&m.watch, l)
	e := m.try(f)
	watcher.end(&m.watch)
	if m.bundle.usesRegExp && m.watch.outlastedRegExp() {
		m.watch.stop(l.stalledKind())
	}
	// A script that was stopped can still have finished, with a wrong result from a regular expression that timed out.
	if kind := m.watch.stopped(); kind != "" && (e == nil || e.Kind != kind) {
		return m.bundle.fail(kind, "", "")
	}
	return e
}

func (m *machine) try(f func() error) (e *Error) {
	defer func() {
		// A fault in the interpreter must cost one message, not the engine.
		if fault := recover(); fault != nil {
			m.watch.stop(Threw)
			e = &Error{Kind: Threw, File: m.bundle.name, cause: "the interpreter failed", private: fmt.Sprint(fault)}
		}
	}()
	if err := f(); err != nil {
		return m.explain(err)
	}
	return nil
}

func (m *machine) isStopped() bool { return m.watch.stopped() != "" }

// evaluate runs the bundle's top level and returns its default export.
func (m *machine) evaluate(shape string) (goja.Callable, error) {
	if _, err := m.vm.RunProgram(m.bundle.program); err != nil {
		return nil, err
	}
	var main goja.Callable
	err := m.enter(func() {
		if exports, ok := m.vm.Get(bundler.ExportsName).(*goja.Object); ok {
			main, _ = goja.AssertFunction(exports.Get("default"))
		}
	})
	if err == nil && main == nil {
		err = m.bundle.fail(Invalid, "its default export is not a function", "write: export default "+shape)
	}
	return main, err
}

// atLoad rewords a failure that happened while loading. No message was involved, so all of its text can be shown.
func atLoad(e *Error) *Error {
	if e.Kind == Invalid {
		return e
	}
	cause := "it " + string(e.Kind)
	for _, more := range []string{e.cause, clip(e.private)} {
		if more != "" {
			cause += ": " + more
		}
	}
	return &Error{Kind: Invalid, File: e.File, Line: e.Line, Hint: e.Hint, cause: cause}
}

// settled returns a promise's value, or its rejection as the error. Any other value is settled already.
func (m *machine) settled(value goja.Value) (result goja.Value, done bool, err error) {
	promise, ok := exported[*goja.Promise](value)
	switch {
	case !ok:
		return value, true, nil
	case promise.State() == goja.PromiseStateRejected:
		return nil, true, m.thrown(promise.Result(), nil)
	}
	return promise.Result(), promise.State() == goja.PromiseStateFulfilled, nil
}

func (b *bundle) neverSettles() *Error {
	return b.fail(BadResult, "a promise that nothing will settle", "resolve or reject it on every path")
}

// throw raises one of JavaScript's standard errors in the running script.
func (m *machine) throw(class, format string, args ...any) {
	panic(m.construct(class, m.vm.ToValue(fmt.Sprintf(format, args...))))
}

func (m *machine) construct(class string, args ...goja.Value) *goja.Object {
	return must(m.vm.New(m.vm.Get(class), args...))
}

// must passes an exception from a nested call on to the running script.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// define adds a property the way built-ins have them: not enumerable.
func (m *machine) define(object *goja.Object, name string, value any) {
	// It fails only on a frozen object, and these are Ebb's own or untouched built-ins.
	_ = object.DefineDataProperty(name, m.vm.ToValue(value), goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_FALSE)
}

// exported returns the Go value of type T behind a JavaScript value. It asks for the type first, because exporting a
// plain object copies all of it.
func exported[T any](value goja.Value) (t T, ok bool) {
	if object, isObject := value.(*goja.Object); isObject && object.ExportType() == reflect.TypeFor[T]() {
		t, ok = object.Export().(T)
	}
	return t, ok
}

//go:embed js
var ownSources embed.FS

func ownProgram(file string) *goja.Program {
	return goja.MustCompile(file, string(must(ownSources.ReadFile("js/"+file))), true)
}

// defineLazily adds a global whose value is made when a script first reads it.
func (m *machine) defineLazily(name string, build func() goja.Value) {
	global := m.vm.GlobalObject()
	get := func(goja.FunctionCall) goja.Value {
		value := build()
		m.define(global, name, value)
		return value
	}
	set := func(call goja.FunctionCall) goja.Value {
		m.define(global, name, call.Argument(0))
		return goja.Undefined()
	}
	_ = global.DefineAccessorProperty(name, m.vm.ToValue(get), m.vm.ToValue(set), goja.FLAG_TRUE, goja.FLAG_FALSE)
}
