package script

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"

	"github.com/dop251/goja"
	"github.com/tidwall/gjson"
)

const (
	maxSafeInteger = 1<<53 - 1
	maxDigits      = 1000 // converting digits to a BigInt takes quadratic time
	maxNesting     = 500  // gjson scans a value again at each level around it
)

// exactJSON makes JSON.stringify write a BigInt as its digits, and bounds both it and JSON.parse.
func (m *machine) exactJSON() {
	object := m.vm.Get("JSON").ToObject(m.vm)
	stringify := object.Get("stringify").Export().(native)
	raw := object.Get("rawJSON").Export().(native)
	m.stringify = func(call goja.FunctionCall) goja.Value {
		if isArray(call.Argument(1)) {
			return stringify(call)
		}
		custom, _ := goja.AssertFunction(call.Argument(1))
		var size float64
		replacer := m.vm.ToValue(func(pair goja.FunctionCall) goja.Value {
			value := pair.Argument(1)
			if custom != nil {
				value = must(custom(pair.This, pair.Arguments...))
			}
			size += 1 + textLength(pair.Argument(0)) + textLength(value)
			m.capBytes(size)
			m.throwIfStopped()
			if goja.IsBigInt(value) {
				return raw(goja.FunctionCall{Arguments: []goja.Value{m.vm.ToValue(value.String())}})
			}
			return value
		})
		return stringify(goja.FunctionCall{Arguments: []goja.Value{call.Argument(0), replacer, call.Argument(2)}})
	}
	m.define(object, "stringify", m.stringify)
	// goja's parser recurses without a bound; encoding/json's check has one.
	m.before(object, "parse", func(call goja.FunctionCall) {
		if err := checkJSON([]byte(call.Argument(0).String())); err != nil {
			m.throw("SyntaxError", "%v", err)
		}
	})
}

func (m *machine) toJSON(value goja.Value) goja.Value {
	return m.stringify(goja.FunctionCall{Arguments: []goja.Value{value}})
}

func checkJSON(text []byte) error {
	if json.Valid(text) {
		return nil
	}
	return json.Unmarshal(text, new(json.RawMessage))
}

// fromJSON is JSON.parse, except that an integer too large for a number becomes a BigInt.
func (m *machine) fromJSON(text []byte) (goja.Value, error) {
	if err := checkJSON(text); err != nil {
		return nil, err
	}
	return m.build(gjson.ParseBytes(text), 0)
}

func (m *machine) build(node gjson.Result, level int) (value goja.Value, err error) {
	switch {
	case level > maxNesting:
		return nil, fmt.Errorf("it is nested more than %d deep", maxNesting)
	case m.isStopped():
		return nil, errors.New("the script was stopped")
	case node.Type == gjson.String:
		return m.vm.ToValue(node.Str), nil
	case node.Type == gjson.Number:
		return m.number(node)
	case node.Type == gjson.Null:
		return goja.Null(), nil
	case node.IsBool():
		return m.vm.ToValue(node.Bool()), nil
	case node.IsArray():
		var items []any
		node.ForEach(func(_, child gjson.Result) bool {
			value, err = m.build(child, level+1)
			items = append(items, value)
			return err == nil
		})
		return m.vm.NewArray(items...), err
	}
	object := m.vm.NewObject()
	node.ForEach(func(key, child gjson.Result) bool {
		if value, err = m.build(child, level+1); err == nil {
			err = putData(object, key.Str, value)
		}
		return err == nil
	})
	return object, err
}

// putData defines a property, where assigning one named __proto__ would change the object's prototype.
func putData(object *goja.Object, name string, value goja.Value) error {
	return object.DefineDataProperty(name, value, goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_TRUE)
}

func (m *machine) number(node gjson.Result) (goja.Value, error) {
	if math.Abs(node.Num) > maxSafeInteger && len(node.Raw) <= maxDigits && !strings.ContainsAny(node.Raw, ".eE") {
		exact, _ := new(big.Int).SetString(node.Raw, 10)
		return m.vm.ToValue(exact), nil
	}
	if math.IsInf(node.Num, 0) {
		return nil, errors.New("it holds a number too large for JavaScript")
	}
	return m.vm.ToValue(node.Num), nil
}
