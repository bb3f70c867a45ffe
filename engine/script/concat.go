package script

import (
	"reflect"

	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"
)

// goja joins strings lazily and without a limit. Forty doublings take no time and no memory, so the watchdog sees
// nothing, and the first use of the result asks Go for a terabyte, which ends the process. There is no hook on +,
// so each one is wrapped in a call that checks its result's length.
const sizedName = "__sized"

func (m *machine) sized(call goja.FunctionCall) goja.Value {
	m.capBytes(textLength(call.Argument(0)))
	return call.Argument(0)
}

// capConcatenation rewrites the tree under node. goja has no visitor, hence the reflection.
func capConcatenation(node reflect.Value, seen map[ast.Node]bool) {
	switch node.Kind() {
	case reflect.Pointer:
		// A declaration is reachable twice: from its statement, and from its function's list.
		if n, ok := reflect.TypeAssert[ast.Node](node); ok && !node.IsNil() && !seen[n] {
			seen[n] = true
			capConcatenation(node.Elem(), seen)
		} else if !ok && node.Type().Elem().PkgPath() == astPackage {
			capConcatenation(node.Elem(), seen)
		}
	case reflect.Struct:
		for _, field := range node.Fields() {
			if field.CanInterface() {
				capConcatenation(field, seen)
			}
		}
	case reflect.Slice:
		for i := range node.Len() {
			capConcatenation(node.Index(i), seen)
		}
	case reflect.Interface:
		capConcatenation(node.Elem(), seen)
		if e, ok := node.Interface().(ast.Expression); ok && concatenates(e) {
			node.Set(reflect.ValueOf(&ast.CallExpression{
				Callee:           &ast.Identifier{Name: sizedName, Idx: e.Idx0()},
				ArgumentList:     []ast.Expression{e},
				LeftParenthesis:  e.Idx0(),
				RightParenthesis: e.Idx1() - 1,
			}))
		}
	}
}

var astPackage = reflect.TypeFor[ast.Program]().PkgPath()

// concatenates leaves out adding a number literal, which is how loops count.
func concatenates(e ast.Expression) bool {
	var right ast.Expression
	switch e := e.(type) {
	case *ast.BinaryExpression:
		if e.Operator == token.PLUS {
			right = e.Right
		}
	case *ast.AssignExpression:
		if e.Operator == token.PLUS {
			right = e.Right
		}
	case *ast.TemplateLiteral:
		return e.Tag == nil
	}
	_, counts := right.(*ast.NumberLiteral)
	return right != nil && !counts
}
