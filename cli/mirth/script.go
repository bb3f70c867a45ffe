package mirth

import (
	"errors"
	"slices"
	"strings"

	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/parser"
	"github.com/dop251/goja/token"

	"ebb/engine/script/syntax"
)

const maxScript = 4 << 20

// A script is one file of Mirth code, with what it declares and uses. Names are gathered without regard to scope.
type script struct {
	place string // in Mirth, such as "Source transformer"
	path  string // in the project
	code  string
	steps []stepStart

	broken   *syntaxError
	declared map[string]bool
	// exported are the names that it declares at its top level.
	exported   []string
	uses       []use
	calls      []call
	loopConsts []int // lines
	// onlyLogs says that it does nothing but write to the log, and return nothing or the message.
	onlyLogs bool
}

type stepStart struct {
	line  int
	title string
}

// A use is a name, or a member of a name. A member of any other expression has no name.
type use struct {
	name, member string
	line         int
	assigned     bool
}

// A call is of a name or of its member. key is its first argument, if that is a string.
type call struct {
	use
	key       string
	literal   bool
	arguments int
}

// A database's password is not copied. The call is a todo in any case.
var databasePassword = lazyRegexp(
	`(createDatabaseConnection\s*\((?:\s*(?:'[^']*'|"[^"]*"|[^,()'"]+)\s*,){3}\s*)('[^']*'|"[^"]*")`)

// helperPackage is what may stand before the name of one of Mirth's own helpers, and an import of their packages.
var helperPackage = lazyRegexp(`importPackage\((Packages\.)?com\.mirth\.connect\.(server\.)?userutil\)|` +
	`\b(Packages\.)?com\.mirth\.connect\.(server\.)?userutil\.`)

func newScript(place, code string, steps []stepStart) *script {
	s := &script{place: place, steps: steps, declared: map[string]bool{}}
	code = databasePassword().ReplaceAllString(withNewlines(code), "$1'' /* the password was not imported */")
	code = helperPackage().ReplaceAllString(code, "")
	s.code = strings.TrimRight(code, " \t\n") + "\n"
	if len(s.code) > maxScript {
		s.broken = &syntaxError{1, "it is over 4 MiB"}
		return s
	}
	var err error
	s.code, err = rewrite(s.code)
	if errors.As(err, &s.broken) {
		return s
	}
	const head = "(function () {"
	tree, err := parser.ParseFile(nil, "", head+s.code+"})", 0, parser.WithDisableSourceMaps)
	if list, ok := errors.AsType[parser.ErrorList](err); ok {
		s.broken = &syntaxError{list[0].File.Position(list[0].Offset).Line, list[0].Message}
		return s
	}
	if _, err := goja.CompileAST(tree, false); err != nil {
		s.broken = &syntaxError{1, err.Error()}
		return s
	}
	s.survey(tree)
	return s
}

func withNewlines(text string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
}

func nameOf(e ast.Node) string {
	if identifier, ok := e.(*ast.Identifier); ok && identifier != nil {
		return identifier.Name.String()
	}
	return ""
}

func (s *script) survey(tree *ast.Program) {
	line := func(n ast.Node) int { return tree.File.Position(int(n.Idx0()) - tree.File.Base()).Line }
	useOf := func(e ast.Expression) use {
		switch e := e.(type) {
		case *ast.DotExpression:
			return use{name: nameOf(e.Left), member: e.Identifier.Name.String(), line: line(&e.Identifier)}
		case *ast.BracketExpression:
			if member, ok := e.Member.(*ast.StringLiteral); ok {
				return use{name: nameOf(e.Left), member: member.Value.String(), line: line(member)}
			}
		}
		return use{name: nameOf(e), line: line(e)}
	}
	loops := []int{0} // how many are open in each open function
	withs := 0        // inside a with, any name may be a child's
	var top *ast.FunctionLiteral
	syntax.Walk(tree, func(n ast.Node) {
		s.declare(n)
		switch n := n.(type) {
		case *ast.FunctionLiteral, *ast.ArrowFunctionLiteral:
			loops = append(loops, 0)
			if literal, ok := n.(*ast.FunctionLiteral); ok && top == nil {
				top = literal
			}
		case *ast.ForStatement, *ast.ForInStatement, *ast.ForOfStatement, *ast.WhileStatement, *ast.DoWhileStatement:
			loops[len(loops)-1]++
		case *ast.WithStatement:
			withs++
		case *ast.LexicalDeclaration:
			if n.Token == token.CONST && loops[len(loops)-1] > 0 {
				s.loopConsts = append(s.loopConsts, line(n))
			}
		case *ast.Identifier:
			if withs == 0 || replacements[nameOf(n)] != "" {
				s.uses = append(s.uses, useOf(n))
			}
		case *ast.DotExpression:
			s.uses = append(s.uses, useOf(n))
		case *ast.AssignExpression:
			target := useOf(n.Left)
			target.assigned = true
			s.uses = append(s.uses, target)
		case *ast.CallExpression:
			c := call{use: useOf(n.Callee), arguments: len(n.ArgumentList)}
			if c.arguments > 0 {
				if key, ok := n.ArgumentList[0].(*ast.StringLiteral); ok {
					c.key, c.literal = key.Value.String(), true
				}
			}
			s.calls = append(s.calls, c)
		}
	}, func(n ast.Node) ast.Node {
		switch n.(type) {
		case *ast.FunctionLiteral, *ast.ArrowFunctionLiteral:
			loops = loops[:len(loops)-1]
		case *ast.ForStatement, *ast.ForInStatement, *ast.ForOfStatement, *ast.WhileStatement, *ast.DoWhileStatement:
			loops[len(loops)-1]--
		case *ast.WithStatement:
			withs--
		}
		return n
	})
	s.surveyTop(top.Body.List)
}

func (s *script) declare(n ast.Node) {
	var declared ast.Node
	switch n := n.(type) {
	case *ast.Binding:
		declared = n.Target
	case *ast.FunctionLiteral:
		declared = n.Name
	case *ast.CatchStatement:
		declared = n.Parameter
	case *ast.AssignExpression:
		declared = n.Left
	case *ast.ForIntoExpression:
		declared = n.Expression
	case *ast.ForDeclaration:
		declared = n.Target
	case *ast.LabelledStatement:
		declared = n.Label
	case *ast.UnaryExpression:
		if n.Operator == token.TYPEOF { // the script knows that it may be missing
			declared = n.Operand
		}
	}
	if declared == nil {
		return
	}
	switch declared.(type) {
	case *ast.ArrayPattern, *ast.ObjectPattern:
		syntax.Walk(declared, func(part ast.Node) {
			if short, ok := part.(*ast.PropertyShort); ok {
				part = &short.Name
			}
			s.declared[nameOf(part)] = true
		}, nil)
	default:
		s.declared[nameOf(declared)] = true
	}
}

func (s *script) surveyTop(statements []ast.Statement) {
	s.onlyLogs = true
	export := func(bindings []*ast.Binding) {
		for _, binding := range bindings {
			s.exported = append(s.exported, nameOf(binding.Target))
		}
	}
	for _, statement := range statements {
		harmless := false
		switch statement := statement.(type) {
		case *ast.FunctionDeclaration:
			s.exported = append(s.exported, nameOf(statement.Function.Name))
		case *ast.VariableStatement:
			export(statement.List)
		case *ast.LexicalDeclaration:
			export(statement.List)
		case *ast.EmptyStatement:
			harmless = true
		case *ast.ReturnStatement:
			harmless = statement.Argument == nil || nameOf(statement.Argument) == "message"
		case *ast.ExpressionStatement:
			harmless = isLogCall(statement.Expression)
			if assignment, ok := statement.Expression.(*ast.AssignExpression); ok && nameOf(assignment.Left) != "" {
				s.exported = append(s.exported, nameOf(assignment.Left))
			}
		}
		s.onlyLogs = s.onlyLogs && harmless
	}
}

func isLogCall(e ast.Expression) bool {
	c, ok := e.(*ast.CallExpression)
	if !ok {
		return false
	}
	callee, ok := c.Callee.(*ast.DotExpression)
	return ok && nameOf(callee.Left) == "logger"
}

// isEmpty says that the script has nothing but comments and a return, as Mirth's default scripts do.
func (s *script) isEmpty() bool { return s.onlyLogs && len(s.calls) == 0 }

func (s *script) mentions(name string) bool {
	return slices.ContainsFunc(s.uses, func(u use) bool { return u.name == name })
}
