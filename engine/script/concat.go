package script

import (
	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"

	"ebb/engine/script/syntax"
)

// goja joins strings lazily and without a limit. Forty doublings take no time and no memory, so the watchdog sees
// nothing, and the first use of the result asks Go for a terabyte, which ends the process. There is no hook on +,
// so each one is wrapped in a call that checks its result's length.
const sizedName = "__sized"

func (m *machine) sized(call goja.FunctionCall) goja.Value {
	m.capBytes(textLength(call.Argument(0)))
	return call.Argument(0)
}

// capConcatenation wraps each expression of the program that may join strings in a call of sized.
func capConcatenation(program *ast.Program) {
	syntax.Walk(program, nil, func(node ast.Node) ast.Node {
		if e, ok := node.(ast.Expression); ok && concatenates(e) {
			return syntax.Call(sizedName, e)
		}
		return node
	})
}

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
