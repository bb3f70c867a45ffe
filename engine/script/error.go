package script

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dop251/goja"
)

// Kind says how a script failed, in words that follow "the script".
type Kind string

// The kinds of failure.
const (
	Invalid     Kind = "does not load"
	BadInput    Kind = "cannot read the message"
	Threw       Kind = "threw"
	BadResult   Kind = "returned an unusable value"
	TimedOut    Kind = "ran out of time"
	OutOfMemory Kind = "ran out of memory"
	Rejected    Kind = "rejected the message"
	TooDeep     Kind = "recursed too deeply"
)

// Error is a script's failure. Its Error text never holds content, so it is safe to log; Full may quote the message.
type Error struct {
	Kind Kind
	File string // relative to the script's folder
	Line int    // 0 when no line is to blame
	Hint string
	// Reason is what the script gave ctx.reject. It is content.
	Reason string

	cause   string // Ebb's or the compiler's own words
	private string // the script's words, or a parser's about the message
}

// Error returns the summary.
func (e *Error) Error() string { return e.Summary() }

// Summary gives the place and the kind of the failure, and nothing that came from a message.
func (e *Error) Summary() string {
	place := e.File
	if e.Line > 0 {
		place = fmt.Sprintf("%s:%d", e.File, e.Line)
	}
	summary := fmt.Sprintf("%s: the script %s", place, e.Kind)
	if e.cause != "" {
		summary += ": " + e.cause
	}
	return summary
}

// Full adds what the script said, and the hint. It is content: seal it, and never log it.
func (e *Error) Full() string {
	full := e.Summary()
	if e.private != "" {
		full += ": " + clip(e.private)
	}
	if e.Hint != "" {
		full += " (" + e.Hint + ")"
	}
	return full
}

const maxText = 4096 // of an error or a console line

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}

// A script can put anything in an error's name, so only these are repeated in a summary.
var standardErrors = []string{"Error", "TypeError", "RangeError", "ReferenceError", "SyntaxError", "URIError"}

var hints = map[Kind]string{
	TimedOut:    "look for a loop that never ends, or a regular expression that backtracks",
	OutOfMemory: "look for a list or a string that grows without end",
	TooDeep:     "look for a function that calls itself without end",
}

// fail makes an error that blames the script as a whole.
func (b *bundle) fail(kind Kind, cause, hint string) *Error {
	if hint == "" {
		hint = hints[kind]
	}
	return &Error{Kind: kind, File: b.name, Hint: hint, cause: cause}
}

// explain turns what goja returned into an Error. It may run the script's code, so the watchdog must be watching.
func (m *machine) explain(err error) *Error {
	// errors.As would unwrap an exception, which runs the thrown object's getters.
	switch err := err.(type) { //nolint:errorlint // see above
	case *Error:
		return err
	case *goja.InterruptedError:
		kind, _ := err.Value().(Kind)
		return m.bundle.locate(m.bundle.fail(kind, "", ""), err.Stack())
	case *goja.StackOverflowError:
		m.watch.stop(TooDeep)
		return m.bundle.locate(m.bundle.fail(TooDeep, "", ""), err.Stack())
	case *goja.Exception:
		return m.thrown(err.Value(), err.Stack())
	}
	return &Error{Kind: Threw, File: m.bundle.name, private: err.Error()}
}

// thrown describes a value that was thrown, or that a promise was rejected with.
func (m *machine) thrown(value goja.Value, stack []goja.StackFrame) *Error {
	e := m.bundle.locate(m.bundle.fail(Threw, "", ""), stack)
	// A value that cannot even be described still leaves the kind and the place.
	_ = m.enter(func() {
		object, ok := value.(*goja.Object)
		if !ok || object.ClassName() != "Error" {
			e.private = m.describe(value)
			return
		}
		if e.Line == 0 {
			m.bundle.locateText(e, property(object, "stack").String())
		}
		e.private = property(object, "message").String()
		if name := property(object, "name").String(); slices.Contains(standardErrors, name) {
			e.cause = name
		} else {
			e.private = name + ": " + e.private
		}
	})
	return e
}

// property is Get without its nil for a missing name.
func property(object *goja.Object, name string) goja.Value {
	if value := object.Get(name); value != nil {
		return value
	}
	return goja.Undefined()
}
