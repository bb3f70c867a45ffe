package script

import (
	"cmp"
	"errors"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/parser"
	"github.com/go-sourcemap/sourcemap"

	"ebb/engine/script/bundler"
	"ebb/engine/script/mirth"
	"ebb/engine/script/syntax"
)

const bundleName = "<bundle>"

// bundle is a script and all it imports, compiled once for any number of machines.
type bundle struct {
	name    string
	files   []string
	program *goja.Program
	places  *sourcemap.Consumer

	usesRegExp bool
	usesMirth  bool
}

func newBundle(path string, offered bundler.Modules) (*bundle, error) {
	built, err := bundler.Build(path, offered)
	if p, ok := errors.AsType[*bundler.Problem](err); ok {
		return nil, &Error{Kind: Invalid, File: p.File, Line: p.Line, Hint: p.Hint, cause: p.Text}
	}
	if err != nil {
		return nil, err
	}
	b := &bundle{name: filepath.Base(path), files: built.Files, usesMirth: built.UsesMirth}
	// An empty script has no mappings, which Parse refuses; it has no lines to blame either.
	b.places, _ = sourcemap.Parse("", built.SourceMap)
	return b, b.compile(built.Code)
}

// compile catches what esbuild lets through and goja does not, such as a malformed regular expression.
func (b *bundle) compile(code string) error {
	tree, err := goja.Parse(bundleName, code, parser.WithDisableSourceMaps)
	if err == nil {
		b.usesRegExp = usesRegExp(tree)
		capConcatenation(tree)
		b.program, err = goja.CompileAST(tree, true)
	}
	if err == nil {
		return nil
	}
	e := b.fail(Invalid, err.Error(), "")
	if invalid, ok := errors.AsType[*goja.CompilerSyntaxError](err); ok && invalid.File != nil {
		at := invalid.File.Position(invalid.Offset)
		e.cause = invalid.Message
		b.blame(e, at.Line, at.Column)
	}
	return e
}

func usesRegExp(tree *ast.Program) (uses bool) {
	syntax.Walk(tree, func(node ast.Node) { uses = uses || makesRegExp(node) }, nil)
	return uses
}

func makesRegExp(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.RegExpLiteral:
		return true
	case *ast.Identifier:
		return node.Name == "RegExp"
	case *ast.DotExpression: // these methods make one from a string
		name := node.Identifier.Name
		return name == "match" || name == "matchAll" || name == "search"
	}
	return false
}

// blame points e at the operator's line behind a place in the bundle, if there is one.
func (b *bundle) blame(e *Error, line, column int) bool {
	if b.places == nil {
		return false
	}
	file, _, line, _, ok := b.places.Source(line, max(column-1, 0))
	if !ok || bundler.IsBuiltIn(file) {
		return false
	}
	unescaped, _ := url.PathUnescape(file)
	e.File, e.Line = cmp.Or(unescaped, file), line
	return true
}

// locate blames the innermost frame that is the operator's.
func (b *bundle) locate(e *Error, stack []goja.StackFrame) *Error {
	for _, frame := range stack {
		at := frame.Position()
		if file, line, ok := mirth.Place(at.Filename, at.Line); ok {
			e.File, e.Line = file, line
			break
		}
		if at.Filename == bundleName && b.blame(e, at.Line, at.Column) {
			break
		}
	}
	return e
}

var framePattern = regexp.MustCompile(bundleName + `:(\d+):(\d+)`)

// locateText is locate for an error's stack property, which is all that a rejected promise keeps.
func (b *bundle) locateText(e *Error, stack string) {
	if file, line, ok := mirth.PlaceInText(stack); ok {
		e.File, e.Line = file, line
		return
	}
	for _, frame := range framePattern.FindAllStringSubmatch(stack, maxDepth) {
		line, _ := strconv.Atoi(frame[1])
		column, _ := strconv.Atoi(frame[2])
		if b.blame(e, line, column) {
			return
		}
	}
}
