package mirth

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/parser"
	"github.com/dop251/goja/token"

	"ebb/engine/script/syntax"
)

// Suffix ends the name of a file that holds a Mirth script: the body of a function, in sloppy mode, with E4X's operators.
const Suffix = ".mirth.js"

// compile joins code templates and scripts in one scope, as Mirth does. Each is an array of { file, code }. It returns a
// function that takes the named values, and gives a function that returns msg and tmp, then one for each script.
func (m *module) compile(names []string, library, scripts []map[string]string) goja.Value {
	var code strings.Builder
	var starts []string
	add := func(before string, s map[string]string, after string) {
		code.WriteString(before + "\n")
		starts = append(starts, fmt.Sprintf("%s@%d", s["file"], strings.Count(code.String(), "\n")))
		code.WriteString(s["code"] + "\n" + after)
	}
	code.WriteString("(function (" + strings.Join(names, ", ") + ") {")
	for _, s := range library {
		add("", s, ";")
	}
	code.WriteString("return [function () { return [msg, tmp]; }")
	for _, s := range scripts {
		add(", function () {", s, "}")
	}
	code.WriteString("]; })")

	// The program's name says where each file starts, so that Place needs nothing but a stack frame.
	name := strings.Join(starts, ",")
	tree, err := goja.Parse(name, code.String(), parser.WithDisableSourceMaps)
	var program *goja.Program
	if err == nil {
		syntax.Walk(tree, nil, withE4X)
		program, err = m.host.Compile(tree)
	}
	if err != nil {
		file, line, _ := PlaceInText(strings.Replace(err.Error(), ": Line ", ":", 1))
		panic(m.vm.NewTypeError("%s:%d: %s", file, line, syntaxPlace.ReplaceAllString(err.Error(), "")))
	}
	unit, err := m.vm.RunProgram(program)
	m.check(err)
	return unit
}

var (
	framePattern = regexp.MustCompile(`([^\s(]+\.mirth\.js@\d+):(\d+):`)
	syntaxPlace  = regexp.MustCompile(`(at )?\S+\.mirth\.js@\d+:( Line )?\d+:\d+ ?`)
)

// Place returns the file and line behind a line of a compiled program, if the program is one of this module's.
func Place(program string, line int) (file string, fileLine int, ok bool) {
	for start := range strings.SplitSeq(program, ",") {
		name, number, found := strings.Cut(start, Suffix+"@")
		if offset, _ := strconv.Atoi(number); found && offset < line {
			file, fileLine, ok = name+Suffix, line-offset, true
		}
	}
	return file, fileLine, ok
}

// PlaceInText is Place for the innermost such frame of a stack trace.
func PlaceInText(stack string) (file string, line int, ok bool) {
	frame := framePattern.FindStringSubmatch(stack)
	if frame == nil {
		return "", 0, false
	}
	line, _ = strconv.Atoi(frame[2])
	return Place(frame[1], line)
}

// withE4X routes the operators that E4X changes through the functions of the same names in js/xml.js.
func withE4X(n ast.Node) ast.Node {
	switch n := n.(type) {
	case *ast.CallExpression:
		switch callee := n.Callee.(type) {
		case *ast.DotExpression:
			callee.Left = syntax.Call("__receiver", callee.Left)
		case *ast.BracketExpression:
			if _, ok := callee.Member.(*ast.StringLiteral); ok {
				callee.Left = syntax.Call("__receiver", callee.Left)
			}
		}
	case *ast.UnaryExpression:
		if n.Operator == token.TYPEOF {
			return typeOf(n)
		}
	case *ast.BinaryExpression:
		switch {
		case n.Operator == token.EQUAL:
			return syntax.Call("__equals", n.Left, n.Right)
		case n.Operator == token.NOT_EQUAL:
			equal := syntax.Call("__equals", n.Left, n.Right)
			return &ast.UnaryExpression{Operator: token.NOT, Idx: n.Idx0(), Operand: equal}
		case n.Operator == token.PLUS && mayBeXML(n.Left) && mayBeXML(n.Right):
			return syntax.Call("__add", n.Left, n.Right)
		}
	case *ast.AssignExpression:
		if n.Operator == token.PLUS && mayBeXML(n.Right) && !changesAnything(n.Left) {
			n.Operator = token.ASSIGN
			n.Right = syntax.Call("__add", n.Left, n.Right)
		}
	case *ast.IfStatement:
		exposeFunctions(n.Consequent, n.Alternate)
	case *ast.TryStatement:
		exposeFunctions(n.Body)
	case *ast.ForStatement:
		exposeFunctions(n.Body)
	}
	return n
}

// typeOf keeps typeof's tolerance of a name that was never declared.
func typeOf(n *ast.UnaryExpression) ast.Expression {
	if _, ok := n.Operand.(*ast.Identifier); !ok {
		return syntax.Call("__typeof", n.Operand)
	}
	isObject := &ast.BinaryExpression{
		Operator: token.STRICT_EQUAL, Left: n, Right: &ast.StringLiteral{Idx: n.Idx, Value: "object"},
	}
	return &ast.ConditionalExpression{Test: isObject, Consequent: syntax.Call("__typeof", n.Operand), Alternate: n}
}

func mayBeXML(e ast.Expression) bool {
	switch e := e.(type) {
	case *ast.StringLiteral, *ast.NumberLiteral, *ast.TemplateLiteral:
		return false
	case *ast.BinaryExpression:
		return e.Operator == token.LOGICAL_OR || e.Operator == token.LOGICAL_AND
	}
	return true
}

// changesAnything reports whether evaluating e twice would count or assign twice.
func changesAnything(e ast.Expression) (changes bool) {
	syntax.Walk(e, func(n ast.Node) {
		switch n := n.(type) {
		case *ast.AssignExpression:
			changes = true
		case *ast.UnaryExpression:
			changes = changes || n.Operator == token.INCREMENT || n.Operator == token.DECREMENT
		}
	}, nil)
	return changes
}

// exposeFunctions lets a function that is declared in a block be called after it, as Rhino does and goja does not.
func exposeFunctions(statements ...ast.Statement) {
	for _, statement := range statements {
		block, ok := statement.(*ast.BlockStatement)
		if !ok {
			continue
		}
		for _, inner := range slices.Clone(block.List) {
			if declared, ok := inner.(*ast.FunctionDeclaration); ok {
				expose := &ast.ExpressionStatement{Expression: syntax.Call("__expose", declared.Function.Name)}
				block.List = slices.Insert(block.List, 0, ast.Statement(expose))
			}
		}
	}
}
