package mirth

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"gopkg.in/yaml.v3"
)

// An object is a mapping that keeps its order. It is written as YAML or as JavaScript.
type object []property

// A property's value is a string, an int, a bool, an object, a list, or code.
type property struct {
	key   string
	value any
}

type (
	list []any
	code string // JavaScript, written as it is
)

func (o *object) set(key string, value any) { *o = append(*o, property{key, value}) }

func (o object) has(key string) bool {
	return slices.ContainsFunc(o, func(p property) bool { return p.key == key })
}

func fromEnv(name string) object { return object{{"env", name}} }

func yamlNode(value any, depth int) *yaml.Node {
	n := &yaml.Node{}
	switch value := value.(type) {
	case object:
		n.Kind = yaml.MappingNode
		for _, p := range value {
			n.Content = append(n.Content, yamlNode(p.key, depth+1), yamlNode(p.value, depth+1))
		}
	case list:
		n.Kind = yaml.SequenceNode
		for _, item := range value {
			n.Content = append(n.Content, yamlNode(item, depth+1))
		}
	case string:
		n.SetString(value)
		return n
	default:
		n.Kind, n.Value = yaml.ScalarNode, fmt.Sprint(value)
		return n
	}
	if text := javaScript(value, ""); depth > 1 && !strings.ContainsAny(text, "\n\\") {
		n.Style = yaml.FlowStyle
	}
	return n
}

func toYAML(value object) string {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	_ = encoder.Encode(yamlNode(value, 0)) // it fails only on text that is not UTF-8, which XML cannot hold
	return out.String()
}

// lazyRegexp compiles a pattern when it is first used, so that the commands that import nothing start sooner.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var identifier = lazyRegexp(`^[A-Za-z_$][\w$]*$`)

// javaScript writes a value on one line if it is short.
func javaScript(value any, indent string) string {
	var items []string
	open, closer, padding := "[", "]", ""
	switch value := value.(type) {
	case string:
		return quote(value)
	case list:
		for _, item := range value {
			items = append(items, javaScript(item, indent+"  "))
		}
	case object:
		open, closer, padding = "{", "}", " "
		for _, p := range value {
			key := p.key
			if !identifier().MatchString(key) {
				key = quote(key)
			}
			items = append(items, key+": "+javaScript(p.value, indent+"  "))
		}
	default:
		return fmt.Sprint(value)
	}
	if line := strings.Join(items, ", "); len(line) <= 90 && !strings.Contains(line, "\n") {
		return open + padding + line + padding + closer
	}
	return open + "\n" + indent + "  " + strings.Join(items, ",\n"+indent+"  ") + ",\n" + indent + closer
}

func quote(text string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // any string can be encoded
	return strings.TrimSuffix(out.String(), "\n")
}

// oneLine makes text safe to put in a comment.
func oneLine(text string) string {
	isGap := func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }
	return strings.Join(strings.FieldsFunc(text, isGap), " ")
}

var (
	notInName       = lazyRegexp(`[^a-z0-9]+`)
	notInIdentifier = lazyRegexp(`[^\w$]`)
	accents         = lazyRegexp(`\pM`)
)

// slug makes a name for a folder, a file or a destination.
func slug(text, ifEmpty string) string {
	name := notInName().ReplaceAllString(accents().ReplaceAllString(norm.NFD.String(strings.ToLower(text)), ""), "-")
	name = strings.Trim(name, "-")
	return cmp.Or(strings.TrimRight(name[:min(len(name), 48)], "-"), ifEmpty)
}

func snakeCase(text, ifEmpty string) string { return strings.ReplaceAll(slug(text, ifEmpty), "-", "_") }

func camelCase(words ...string) string {
	parts := strings.Split(slug(strings.Join(words, " "), "x"), "-")
	for i, part := range parts[1:] {
		parts[i+1] = strings.ToUpper(part[:1]) + part[1:]
	}
	return prefixIfDigit(strings.Join(parts, ""), "n")
}

func envName(words ...string) string {
	for i, word := range words {
		words[i] = snakeCase(word, "x")
	}
	return prefixIfDigit(strings.ToUpper(strings.Join(words, "_")), "MIRTH_")
}

// prefixIfDigit puts the prefix before a name that starts with a digit.
func prefixIfDigit(name, prefix string) string {
	if unicode.IsDigit(rune(name[0])) {
		return prefix + name
	}
	return name
}

// A nameSet hands out each name once.
type nameSet map[string]bool

func (s nameSet) claim(name, separator string) string {
	free := name
	for n := 2; s[strings.ToLower(free)]; n++ {
		free = name + separator + strconv.Itoa(n)
	}
	s[strings.ToLower(free)] = true
	return free
}

func milliseconds(ms int) string {
	if ms%1000 == 0 {
		return strconv.Itoa(ms/1000) + "s"
	}
	return strconv.Itoa(ms) + "ms"
}
