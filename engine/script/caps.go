package script

import (
	"strconv"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/dop251/goja"
)

func init() {
	// goja reads a match that timed out as "no match". A run that lasts this long is therefore never
	// used: the watchdog has failed it by then, or it is repeated.
	regexp2.DefaultMatchTimeout = TimeLimit + 500*time.Millisecond
}

// Array methods that walk or allocate the whole length, holes included, without running any of the script's code.
var wholeArrayMethods = []string{
	"copyWithin", "entries", "every", "fill", "filter", "flatMap", "forEach", "includes", "indexOf", "keys",
	"lastIndexOf", "map", "reduce", "reduceRight", "reverse", "slice", "some", "sort", "splice", "toLocaleString",
	"toReversed", "toSorted", "toSpliced", "unshift", "values", "with",
}

var bytesPerItem = map[string]float64{
	"ArrayBuffer": 1, "Int8Array": 1, "Uint8Array": 1, "Uint8ClampedArray": 1, "Int16Array": 2, "Uint16Array": 2,
	"Int32Array": 4, "Uint32Array": 4, "Float32Array": 4, "Float64Array": 8, "BigInt64Array": 8, "BigUint64Array": 8,
}

// capBuiltins makes the built-ins that allocate by a number refuse a large one. goja cannot interrupt a built-in,
// so the watchdog would come too late.
func (m *machine) capBuiltins() {
	global := func(name string) *goja.Object { return m.vm.Get(name).ToObject(m.vm) }
	prototype := func(name string) *goja.Object { return global(name).Get("prototype").ToObject(m.vm) }
	text, array := prototype("String"), prototype("Array")

	m.define(m.vm.GlobalObject(), sizedName, m.sized)
	m.before(text, "repeat", func(c goja.FunctionCall) {
		m.capBytes(textLength(c.This) * c.Argument(0).ToFloat())
	})
	for _, name := range []string{"padStart", "padEnd"} {
		m.before(text, name, func(c goja.FunctionCall) { m.capBytes(c.Argument(0).ToFloat()) })
	}
	for _, name := range []string{"replace", "replaceAll"} {
		m.before(text, name, func(c goja.FunctionCall) { m.capReplace(c, name == "replaceAll") })
	}
	for _, name := range wholeArrayMethods {
		m.before(array, name, func(c goja.FunctionCall) { m.capItems(c.This) })
	}
	_ = array.SetSymbol(goja.SymIterator, array.Get("values")) // writable, by the standard
	m.before(text, "concat", m.capConcat)
	m.before(array, "concat", m.capConcat)
	m.before(array, "join", m.capJoin)
	m.before(array, "flat", func(c goja.FunctionCall) {
		depth := 1.0
		if !goja.IsUndefined(c.Argument(0)) {
			depth = c.Argument(0).ToFloat()
		}
		m.capFlat(c.This, depth, 0, new(int))
	})
	m.before(global("Array"), "from", func(c goja.FunctionCall) { m.capItems(c.Argument(0)) })
	m.before(prototype("Function"), "apply", func(c goja.FunctionCall) { m.capItems(c.Argument(1)) })
	for name, size := range bytesPerItem {
		m.capBuffer(name, size)
	}
}

// before makes a built-in method run check first.
func (m *machine) before(owner *goja.Object, name string, check func(goja.FunctionCall)) {
	original := owner.Get(name).Export().(native)
	m.define(owner, name, func(call goja.FunctionCall) goja.Value {
		m.throwIfStopped()
		check(call)
		return original(call)
	})
}

// throwIfStopped ends built-ins that call each other, as on deeply nested data. goja looks for no interrupt there.
func (m *machine) throwIfStopped() {
	if m.isStopped() {
		m.throw("Error", "the script was stopped")
	}
}

// capBuffer puts a constructor in front of a built-in one, sharing its prototype and inheriting its statics.
func (m *machine) capBuffer(name string, size float64) {
	original := m.vm.Get(name).ToObject(m.vm)
	construct, _ := goja.AssertConstructor(original)
	capped := m.vm.ToValue(func(call goja.ConstructorCall) *goja.Object {
		length := call.Argument(0)
		if source, ok := length.(*goja.Object); ok {
			length = property(source, "length")
		}
		m.capBytes(size * length.ToFloat())
		return must(construct(call.NewTarget, call.Arguments...))
	}).ToObject(m.vm)
	_ = capped.Set("prototype", original.Get("prototype")) // a new function takes both
	_ = capped.SetPrototype(original)
	m.define(m.vm.GlobalObject(), name, capped)
}

func (m *machine) capBytes(size float64) {
	if size > maxBytes {
		m.throw("RangeError", "a string or buffer may be at most %d MiB", maxBytes>>20)
	}
}

// capItems returns the length of an array, or of something like one.
func (m *machine) capItems(value goja.Value) int {
	list, ok := value.(*goja.Object)
	if !ok {
		return 0
	}
	length := property(list, "length").ToInteger()
	m.capCount(length)
	return int(max(length, 0))
}

func (m *machine) capCount(count int64) {
	if count > maxItems {
		m.throw("RangeError", "an array may have at most %d items", maxItems)
	}
}

func (m *machine) capJoin(call goja.FunctionCall) {
	length := m.capItems(call.This)
	size := float64(length) * textLength(call.Argument(0))
	for i := range length {
		size += textLength(item(call.This, i))
	}
	m.capBytes(size)
}

// capConcat serves both strings and arrays.
func (m *machine) capConcat(call goja.FunctionCall) {
	size, count := textLength(call.This), m.capItems(call.This)
	for _, part := range call.Arguments {
		size += textLength(part)
		if isArray(part) {
			count += m.capItems(part)
		}
	}
	m.capBytes(size)
	m.capCount(int64(count))
}

// capReplace bounds what a replacement text can grow to. A replacement function is the script's own
// code, which the watchdog can stop.
func (m *machine) capReplace(call goja.FunctionCall, all bool) {
	length, each := textLength(call.This), textLength(call.Argument(1))
	if each == 0 || (length+1)*each*(length+1) <= maxBytes {
		return
	}
	template := call.Argument(1).String()
	// $` and $' bring in the rest of the text at every match; $& and $1 only the match itself.
	around := float64(strings.Count(template, "$`") + strings.Count(template, "$'"))
	size := func(matches float64) float64 {
		return matches*(each+around*length) + (float64(strings.Count(template, "$"))-around)*length
	}
	if size(length+1) > maxBytes {
		m.capBytes(size(m.matches(call.This, call.Argument(0), all)))
	}
}

// matches counts the places where a replace would put its text.
func (m *machine) matches(text, pattern goja.Value, all bool) float64 {
	expression, ok := pattern.(*goja.Object)
	if !ok && all {
		return float64(strings.Count(text.String(), pattern.String()))
	}
	if !ok || !property(expression, "global").ToBoolean() {
		return 1
	}
	match, ok := goja.AssertFunction(expression.GetSymbol(goja.SymMatch))
	if !ok {
		return 1
	}
	return float64(m.capItems(must(match(expression, text))))
}

// capFlat walks what flat would. An array that holds itself would otherwise overflow Go's stack, which is fatal.
func (m *machine) capFlat(list goja.Value, depth float64, level int, count *int) {
	if level > maxDepth {
		m.throw("RangeError", "arrays may be nested at most %d deep", maxDepth)
	}
	length := m.capItems(list)
	*count += length
	m.capCount(int64(*count))
	for i := 0; i < length && depth >= 1; i++ {
		if inner := item(list, i); isArray(inner) {
			m.capFlat(inner, depth-1, level+1, count)
		}
	}
}

func textLength(value goja.Value) float64 {
	if text, ok := value.(goja.String); ok {
		return float64(text.Length())
	}
	return 0
}

func isArray(value goja.Value) bool {
	object, ok := value.(*goja.Object)
	return ok && object.ClassName() == "Array"
}

func item(list goja.Value, i int) goja.Value { return property(list.(*goja.Object), strconv.Itoa(i)) }
