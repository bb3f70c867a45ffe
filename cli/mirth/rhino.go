package mirth

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// The tokens of JavaScript, each at the start of what is left.
var (
	spaceToken  = lazyRegexp(`^(?:[\s\x{feff}\p{Zs}]+|//[^\n]*|/\*(?s:.*?)\*/)+`)
	wordToken   = lazyRegexp(`^[\pL_$][\pL\pN_$]*`)
	numberToken = lazyRegexp(`^(?:0[xX][0-9a-fA-F]+|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)`)
	stringToken = lazyRegexp(`^(?s:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|` + "`(?:[^`\\\\]|\\\\.)*`)")
	regexToken  = lazyRegexp(`^/(?:[^/\\\n\[]|\\.|\[(?:[^\]\\\n]|\\.)*\])+/\w*`)
	// Any operator that holds a <, so that its second character is not taken for the start of XML.
	lessToken        = lazyRegexp(`^<<?=?`)
	eachToken        = lazyRegexp(`^\s+each\b`)
	defaultNamespace = lazyRegexp(`^\s+xml\s+namespace\b`)
	// Markup that is copied as it is, braces included.
	opaqueMarkup = lazyRegexp(`^(?s:<!--.*?-->|<!\[CDATA\[.*?\]\]>|<\?.*?\?>)`)
	quotedMarkup = lazyRegexp(`^(?:"[^"]*"|'[^']*')`)

	beforeOperand = strings.Fields("return typeof instanceof in of new delete void throw case do else yield")
	closers       = map[byte]byte{'(': ')', '[': ']', '{': '}'}
	inTemplate    = strings.NewReplacer(`\`, `\\`, "`", "\\`", "${", `\${`, "\r", `\r`)
)

// A rewriter turns the syntax that only Rhino has into JavaScript. All else is copied, and every line keeps its number.
type rewriter struct {
	source string
	rest   string
	out    strings.Builder
	depth  int
	// inPredicate counts the list.(condition) that are open, in which a bare @id is the item's.
	inPredicate int
	err         error
}

// A syntaxError is code that cannot be read.
type syntaxError struct {
	line int
	why  string
}

func (e *syntaxError) Error() string { return e.why }

func rewrite(source string) (string, error) {
	r := rewriter{source: source, rest: source}
	r.code(0, false)
	if r.err != nil {
		return source, r.err
	}
	return r.out.String(), nil
}

func (r *rewriter) fail(format string, args ...any) {
	if r.err == nil {
		line := 1 + strings.Count(r.source[:len(r.source)-len(r.rest)], "\n")
		r.err = &syntaxError{line, fmt.Sprintf(format, args...)}
	}
	r.rest = ""
}

func (r *rewriter) take(token func() *regexp.Regexp) string {
	text := token().FindString(r.rest)
	r.rest = r.rest[len(text):]
	return text
}

func (r *rewriter) skip(text string) (found bool) {
	r.rest, found = strings.CutPrefix(r.rest, text)
	return found
}

func (r *rewriter) copy(token func() *regexp.Regexp) bool {
	text := r.take(token)
	r.write(text)
	return text != ""
}

func (r *rewriter) write(parts ...string) {
	for _, part := range parts {
		r.out.WriteString(part)
	}
}

// code copies tokens up to the closer, which it takes and does not write, or to the end if closer is 0.
// forEach says that the tokens are the head of a `for each`, whose `in` is rewritten.
func (r *rewriter) code(closer byte, forEach bool) {
	r.depth++
	defer func() { r.depth-- }()
	if r.depth > maxNesting {
		r.fail("it is nested over %d deep", maxNesting)
	}
	operand := true // whether one is expected: only then do / and < begin a pattern and XML
	previous := ""  // the last token, if it was a keyword
	for r.copy(spaceToken); r.rest != ""; r.copy(spaceToken) {
		keyword := previous
		previous = ""
		switch c := r.rest[0]; {
		case closer != 0 && c == closer:
			r.rest = r.rest[1:]
			return
		case c == ')' || c == ']' || c == '}':
			r.fail("it has an unexpected %c", c)
		case closers[c] != 0:
			r.rest = r.rest[1:]
			r.write(string(c))
			r.code(closers[c], keyword == "for each")
			if keyword == "for each" {
				r.write(")")
			}
			r.write(string(closers[c]))
			operand = c == '{' || slices.Contains([]string{"if", "while", "for", "for each", "with"}, keyword)
		case wordToken().MatchString(r.rest):
			previous = r.word(&forEach)
			operand = slices.Contains(beforeOperand, previous)
		case r.copy(numberToken), r.copy(stringToken), operand && r.copy(regexToken):
			operand = false
		case c == '"' || c == '\'':
			r.fail("a string is not closed")
		case c == '<' && operand:
			r.literal()
			operand = false
		case c == '@' && r.inPredicate > 0:
			r.write("item")
			r.selector(false)
			operand = false
		case r.skip("..."):
			r.write("...")
		case c == '.':
			r.member()
			operand = false
		case r.skip("++"), r.skip("--"):
			r.write(string(c), string(c))
		case r.copy(lessToken):
			operand = true
		default:
			_, size := utf8.DecodeRuneInString(r.rest)
			r.write(r.rest[:size])
			r.rest = r.rest[size:]
			operand = true
		}
	}
	if closer != 0 {
		r.fail("a %c is missing", closer)
	}
}

func (r *rewriter) word(forEach *bool) string {
	start := r.rest
	word := r.take(wordToken)
	switch {
	case word == "for" && r.take(eachToken) != "":
		r.write("for")
		return "for each"
	case word == "default" && r.take(defaultNamespace) != "":
		r.write("E4X.defaultNamespace")
	case word == "in" && *forEach:
		*forEach = false
		r.write("of E4X.each(")
		r.rest = strings.TrimLeft(r.rest, " ")
	case r.inPredicate > 0 && strings.HasPrefix(r.rest, "::"):
		r.rest = start
		r.write("item")
		r.selector(false)
	default:
		r.write(word)
	}
	return word
}

// member rewrites what follows a dot.
func (r *rewriter) member() {
	if r.skip("..") {
		r.selector(true)
		return
	}
	r.skip(".")
	space := r.take(spaceToken)
	word := wordToken().FindString(r.rest)
	switch {
	case r.skip("("):
		r.write(space, ".where(function (item) { with (item) return (")
		r.inPredicate++
		r.code(')', false)
		r.inPredicate--
		r.write("); })")
	case word != "" && !strings.HasPrefix(r.rest[len(word):], "::"):
		r.write(".", space, r.take(wordToken))
	default:
		r.write(space)
		r.selector(false)
	}
}

// selector rewrites name, *, @name, @[expression] or namespace::name as an index, or as a search of descendants.
func (r *rewriter) selector(descendants bool) {
	open, closer := "[", "]"
	if descendants {
		open, closer = ".descendants(", ")"
	}
	r.write(open)
	defer r.write(closer)
	prefix := ""
	if r.skip("@") {
		prefix = "@"
	}
	name := r.take(wordToken)
	if name == "" && r.skip("*") {
		name = "*"
	}
	switch {
	case name == "" && prefix != "" && r.skip("["):
		r.write("'@' + (")
		r.code(']', false)
		r.write(")")
	case name == "":
		r.fail("a name is missing after a dot")
	case !r.skip("::"):
		r.write("'", prefix, name, "'")
	default:
		r.qualified(prefix, name)
	}
}

func (r *rewriter) qualified(prefix, namespace string) {
	if prefix != "" {
		r.write("'@' + ")
	}
	if namespace == "*" {
		namespace = "'*'"
	}
	r.write("E4X.name(", namespace, ", ")
	switch {
	case r.skip("["):
		r.code(']', false)
	case r.skip("*"):
		r.write("'*'")
	default:
		r.write("'", r.take(wordToken), "'")
	}
	r.write(")")
}

// literal rewrites XML that stands in the code as a template string.
func (r *rewriter) literal() {
	if strings.HasPrefix(r.rest, "<>") {
		r.write("new XMLList(`")
	} else {
		r.write("new XML(`")
	}
	for open := 0; r.rest != ""; {
		if markup := r.take(opaqueMarkup); markup != "" {
			r.write(inTemplate.Replace(markup))
		} else if r.rest[0] == '<' {
			open += r.tag()
		} else if r.skip("{") {
			r.embedded("E4X.content")
		} else {
			end := strings.IndexAny(r.rest, "<{")
			if end < 0 {
				break
			}
			r.write(inTemplate.Replace(r.rest[:end]))
			r.rest = r.rest[end:]
		}
		if open <= 0 {
			r.write("`)")
			return
		}
	}
	r.fail("an XML literal is not closed")
}

// tag copies one tag, and returns how it changes the number of open elements.
func (r *rewriter) tag() int {
	change := 1
	if strings.HasPrefix(r.rest, "</") {
		change = -1
	}
	for afterEquals := false; r.rest != ""; {
		switch c := r.rest[0]; {
		case r.skip("/>"):
			r.write("/>")
			return min(change, 0)
		case r.skip(">"):
			r.write(">")
			return change
		case quotedMarkup().MatchString(r.rest):
			r.write(inTemplate.Replace(r.take(quotedMarkup)))
			afterEquals = false
		case afterEquals && r.skip("{"):
			r.embedded("E4X.attribute")
			afterEquals = false
		case r.skip("{"):
			r.embedded("String")
		default:
			r.write(inTemplate.Replace(r.rest[:1]))
			r.rest = r.rest[1:]
			afterEquals = c == '=' || (afterEquals && c <= ' ')
		}
	}
	return change
}

func (r *rewriter) embedded(function string) {
	r.write("${", function, "(")
	r.code('}', false)
	r.write(")}")
}
