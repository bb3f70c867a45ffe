package config

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"gopkg.in/yaml.v3"

	"ebb/engine/config/schema"
	"ebb/engine/config/yamlfile"
)

// Scalars are read from their text, never through YAML's own typing, which takes 0123 for 83.

const maxName = 64

var (
	variableName  = regexp.MustCompile(schema.VariableName)
	shellVariable = regexp.MustCompile(`\$\{\w+\}`)
	safeName      = regexp.MustCompile(`^[A-Za-z0-9-][A-Za-z0-9_.-]*$`)
	wholeNumber   = regexp.MustCompile(`^(0|-?[1-9][0-9]*)$`)
	byteSize      = regexp.MustCompile(`^((?:0|[1-9][0-9]*)(?:\.[0-9]{1,2})?) *([A-Za-z]*)$`)
	byteUnits     = map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}
)

func isEnv(n *yaml.Node) bool {
	return n.Kind == yaml.MappingNode && len(n.Content) == 2 && n.Content[0].Value == "env"
}

// IsScalar reports whether v is one value, written out or as { env: NAME }.
func (v Value) IsScalar() bool {
	if v.shape != nil && v.Present() {
		return v.shape.Visits("scalar") == 0
	}
	return v.Present() && (v.node.Kind == yaml.ScalarNode || isEnv(v.node))
}

// IsMapping reports whether v has keys and values.
func (v Value) IsMapping() bool {
	if v.shape != nil && v.Present() {
		return !v.IsScalar() && v.shape.Visits("mapping") > 0
	}
	return v.Present() && !v.IsScalar() && v.node.Kind == yaml.MappingNode
}

// variable reads name as the name of the environment variable that v is set from.
func (v Value) variable(name *yaml.Node) (content string, unset *Error) {
	if name.Kind != yaml.ScalarNode || !variableName.MatchString(name.Value) {
		v.Fail("give the variable's name, not its value: letters, digits and _", "does not name an environment variable")
		return "", nil
	}
	v.doc.env = append(v.doc.env, v.path+"="+name.Value)
	content, set := os.LookupEnv(name.Value)
	// A variable filled from a file often ends in that file's line end.
	if content = strings.TrimSpace(content); content != "" {
		return content, nil
	}
	state := "not set"
	if set {
		state = "empty"
	}
	return "", v.fault("set "+name.Value+" in the environment that ebb runs in",
		"is read from the environment variable %s, which is %s", name.Value, state)
}

func (v Value) scalar() (text string, unset *Error) {
	if v.Present() {
		v.shape.Accept(schema.Text)
	}
	switch {
	case !v.filled():
	case isEnv(v.node):
		return v.variable(yamlfile.Follow(v.node.Content[1]))
	case v.node.Kind != yaml.ScalarNode:
		v.Fail("write one value, or { env: NAME }", "must be a single value, not a list or a mapping")
	case shellVariable.MatchString(v.node.Value):
		v.Fail("write { env: NAME } for the whole value", "holds ${NAME}, which is not expanded")
	case strings.TrimSpace(v.node.Value) == "":
		v.Fail("give it a value or remove it", "is empty")
	default:
		return strings.TrimSpace(v.node.Value), nil
	}
	return "", nil
}

func (v Value) oneLine(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
		v.Fail("write it on one line", "holds a line end or another control character")
		return ""
	}
	return text
}

// Text is "" when v is absent or at fault.
func (v Value) Text() string { return v.oneLine(v.Lines()) }

// Lines is Text that may have line ends.
func (v Value) Lines() string {
	text, unset := v.scalar()
	if unset != nil {
		v.doc.fail(unset)
	}
	return text
}

// Secret is Text, except that an unset variable stops only the commands that use secrets.
func (v Value) Secret() string {
	text, unset := v.scalar()
	v.doc.postpone(unset)
	return v.oneLine(text)
}

// Among returns text when it is one of the known ones, which are called what.
func (v Value) Among(text, what string, known []string) string {
	if text == "" || slices.Contains(known, text) {
		return text
	}
	hint := "use one of: " + strings.Join(known, ", ")
	if near := nearest(text, known); near != "" {
		hint = fmt.Sprintf("did you mean %q?", near)
	} else if len(known) == 0 {
		hint = "there are none: add it first"
	}
	v.Fail(hint, "is %q, which is not %s", text, what)
	return ""
}

// Choice is one of choices, and the first of them when v is absent.
func (v Value) Choice(choices ...string) string {
	v.shape.AcceptOnly(choices...)
	if text := v.Among(v.Text(), "one of "+strings.Join(choices, ", "), choices); text != "" {
		return text
	}
	return choices[0]
}

const nameHint = "use at most 64 letters, digits, - _ and . with no . or _ first"

func isName(text string) bool { return len(text) <= maxName && safeName.MatchString(text) }

// Names are the names given so far to things of one kind, in lower case, since some file systems ignore case.
type Names map[string]Value

// Name reads a name that is safe as a file name or a label, and not yet taken.
func (v Value) Name(taken Names) string {
	v.shape.Accept(schema.Name)
	text := v.Text()
	if text != "" && !isName(text) {
		v.Fail(nameHint, "is %q, which is not safe as a name", text)
	}
	taken.Claim(v, text)
	return text
}

// Claim takes a name for v, and fails if another has it.
func (n Names) Claim(v Value, name string) {
	if name == "" {
		return
	}
	if first, taken := n[strings.ToLower(name)]; taken {
		v.Fail("give each its own `name`; names must differ by more than case",
			"repeats the name %q from line %d", name, first.line)
	}
	n[strings.ToLower(name)] = v
}

// Boolean is false when v is absent.
func (v Value) Boolean() bool {
	v.shape.Accept(schema.Boolean)
	switch text := v.Text(); strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "", "false", "no", "off":
	default:
		v.Fail("write true or false", "is %q, which is neither true nor false", text)
	}
	return false
}

// Integer reads a whole number from least to most.
func (v Value) Integer(fallback, least, most int) int {
	v.shape.Accept(schema.Integer(least, most))
	if fallback >= least {
		schema.SetDefault(v.shape, fallback)
	}
	text := v.Text()
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || !wholeNumber.MatchString(text) || n < least || n > most {
		v.Fail("write plain digits, with no leading zero", "is %q, which is not a whole number from %d to %d", text, least, most)
		return fallback
	}
	return n
}

// Size reads a number of bytes, from least to most. bounds says the same in words.
func (v Value) Size(fallback, least, most int64, bounds string) int64 {
	v.shape.Accept(schema.Size)
	schema.SetDefault(v.shape, fallback)
	text := v.Text()
	if text == "" {
		return fallback
	}
	m := byteSize.FindStringSubmatch(text)
	if m == nil || byteUnits[strings.ToLower(m[2])] == 0 {
		v.Fail("write a number and one of B, KiB, MiB, GiB, TiB, kB, MB, GB, TB, as in 16MiB", "is %q, which is not a size", text)
		return fallback
	}
	n, _ := strconv.ParseFloat(m[1], 64) // too many digits give +Inf, which is out of bounds
	n = math.Round(n * byteUnits[strings.ToLower(m[2])])
	if n < float64(least) || n > float64(most) {
		v.Fail("give a unit, as in 16MiB", "is %q, and must be %s", text, bounds)
		return fallback
	}
	return int64(n)
}
