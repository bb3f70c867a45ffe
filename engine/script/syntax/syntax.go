// Package syntax owns the walking and rewriting of goja's syntax trees.
package syntax

import (
	"reflect"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/unistring"
)

var astPackage = reflect.TypeFor[ast.Program]().PkgPath()

// Walk visits each node under root once: enter before the node's children, and leave after them. What leave returns takes
// the place of an expression or statement. Either may be nil. goja has no visitor, hence the reflection.
func Walk(root ast.Node, enter func(ast.Node), leave func(ast.Node) ast.Node) {
	seen := map[ast.Node]bool{}
	var walk func(v, holder reflect.Value)
	walk = func(v, holder reflect.Value) {
		switch v.Kind() {
		case reflect.Interface:
			walk(v.Elem(), v)
		case reflect.Slice:
			for i := range v.Len() {
				walk(v.Index(i), reflect.Value{})
			}
		case reflect.Struct:
			for i := range v.NumField() {
				walk(v.Field(i), reflect.Value{})
			}
		case reflect.Pointer:
			if v.IsNil() || v.Type().Elem().PkgPath() != astPackage {
				return
			}
			n, isNode := reflect.TypeAssert[ast.Node](v)
			if !isNode {
				walk(v.Elem(), reflect.Value{})
				return
			}
			// A declaration is reachable twice: from its statement, and from its function's list.
			if seen[n] {
				return
			}
			seen[n] = true
			if enter != nil {
				enter(n)
			}
			walk(v.Elem(), reflect.Value{})
			if leave == nil {
				return
			}
			if replacement := leave(n); replacement != n && holder.IsValid() {
				holder.Set(reflect.ValueOf(replacement))
			}
		}
	}
	walk(reflect.ValueOf(root), reflect.Value{})
}

// Call makes a call of the global with this name. It takes its place in the source from its first argument.
func Call(name string, arguments ...ast.Expression) ast.Expression {
	at := arguments[0].Idx0()
	callee := &ast.Identifier{Name: unistring.String(name), Idx: at}
	return &ast.CallExpression{Callee: callee, ArgumentList: arguments, LeftParenthesis: at, RightParenthesis: at}
}
