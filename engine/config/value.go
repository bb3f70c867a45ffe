package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"gopkg.in/yaml.v3"
)

// value is one place in a file. Reading it never fails outright: the loader keeps the first fault and
// the reader gets a harmless stand-in, so the code that reads a file is a plain list of its settings.
type value struct {
	doc  *document
	node *yaml.Node // nil when the setting is absent
	key  string     // its own key, in a mapping
	path string     // such as destinations[0].mllp.port
	line int        // its parent's, when absent
	code string     // of the faults at and below it
}

func (v value) present() bool { return v.node != nil }

func (v value) fault(hint, format string, args ...any) *Error {
	subject := v.path
	if subject == "" {
		subject = "the file"
	}
	return &Error{File: v.doc.name, Line: v.line, Code: v.code, Message: subject + " " + fmt.Sprintf(format, args...), Hint: hint}
}

// fail records a fault. The format continues a sentence that starts with the setting's path.
func (v value) fail(hint, format string, args ...any) { v.doc.fail(v.fault(hint, format, args...)) }

// required is v, and a fault when it is absent.
func (v value) required(example string) value {
	if !v.present() {
		v.fail(fmt.Sprintf("add it, as in `%s: %s`", v.key, example), "is missing")
	}
	return v
}

// refuse is a fault when v is present.
func (v value) refuse(hint, why string) {
	if v.present() {
		v.fail(hint, "%s", why)
	}
}

// inRule marks v as part of a retention rule.
func (v value) inRule() value {
	v.code = CodeRetention
	return v
}

func (v value) origin() string {
	if !v.present() {
		return Default
	}
	return fmt.Sprintf("%s:%d", v.doc.name, v.line)
}

// filled reports whether there is something to read. A key with nothing after it is a fault, never
// the default: that is what a file looks like when it is cut short.
func (v value) filled() bool {
	if v.present() && isNull(v.node) {
		v.fail("give it a value or remove it, and check that the file was saved whole", "is empty")
		return false
	}
	return v.present()
}

func (v value) child(key string, node *yaml.Node, line int) value {
	path := key
	if strings.ContainsFunc(key, func(r rune) bool { return r < '!' || r > '~' }) {
		path = fmt.Sprintf("%q", key)
	}
	if v.path != "" {
		path = v.path + "." + path
	}
	return value{doc: v.doc, node: node, key: key, path: path, line: line, code: v.code}
}

// list returns the items of a sequence.
func (v value) list() []value {
	if !v.filled() {
		return nil
	}
	if v.node.Kind != yaml.SequenceNode {
		v.fail("start each item with `- `, or write [a, b]", "must be a list")
		return nil
	}
	items := make([]value, len(v.node.Content))
	for i, n := range v.node.Content {
		items[i] = value{doc: v.doc, node: follow(n), key: v.key, path: fmt.Sprintf("%s[%d]", v.path, i), line: n.Line, code: v.code}
	}
	return items
}

// scalars is list, where one item may be written without brackets.
func (v value) scalars() []value {
	if v.isScalar() {
		return []value{v}
	}
	return v.list()
}

// entries returns the values of a mapping whose keys are the user's own, with `<<` merged in.
func (v value) entries() []value {
	if !v.filled() {
		return nil
	}
	if v.node.Kind != yaml.MappingNode {
		v.fail("write `key: value` pairs, with a space after each colon", "must be a mapping of keys to values")
		return nil
	}
	var entries, merged []value
	lines := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		key := follow(pair[0])
		e := v.child(key.Value, follow(pair[1]), pair[0].Line)
		first, twice := lines[e.key]
		lines[e.key] = e.line
		switch {
		case key.Kind != yaml.ScalarNode:
			v.fail("read a variable with { env: NAME }, and put quotes around text in braces", "has a key that is not plain text")
		case twice:
			e.fail("keep one of the two", "is given twice, first on line %d", first)
		case key.Tag == "!!merge":
			merged = append(merged, v.merge(e)...)
		default:
			entries = append(entries, e)
		}
	}
	for _, e := range merged {
		if _, set := lines[e.key]; !set {
			lines[e.key] = e.line
			entries = append(entries, e)
		}
	}
	return entries
}

func (v value) merge(from value) (entries []value) {
	sources := []value{from}
	if from.node.Kind == yaml.SequenceNode {
		sources = from.list()
	}
	for _, s := range sources {
		s.path = v.path
		entries = append(entries, s.entries()...)
	}
	return entries
}

// block is a mapping whose keys are Ebb's.
type block struct {
	value
	set []value
}

// block refuses any key but the known ones. An absent value gives a block in which all are absent.
func (v value) block(known ...string) block {
	if v.present() && v.node.Kind != yaml.MappingNode && !isNull(v.node) {
		v.fail("write `key: value` pairs, with a space after each colon; "+keysHint(known), "must be a mapping of keys to values")
	}
	b := block{value: v, set: v.entries()}
	for _, e := range b.set {
		if !slices.Contains(known, e.key) {
			b.failUnknown(e, known)
		}
	}
	return b
}

func keysHint(known []string) string { return "the keys here are: " + strings.Join(known, ", ") }

func (b block) failUnknown(e value, known []string) {
	at := b.value
	at.line = e.line
	// A slip of punctuation turns a secret into a key, so such keys are not repeated.
	if before, _, found := strings.Cut(e.key, ":"); found {
		at.fail("put a space after the colon", "has an unknown key that starts %q", before+":")
	} else if near := nearest(e.key, known); near != "" {
		at.fail(fmt.Sprintf("did you mean %q?", near), "has the unknown key %q; the nearest known key is %q", e.key, near)
	} else if isNull(e.node) && b.node.Style&yaml.FlowStyle != 0 {
		at.fail("put quotes around a value that holds a comma; "+keysHint(known), "has an unknown key with no value")
	} else {
		at.fail(keysHint(known), "has the unknown key %q", e.key)
	}
}

func (b block) get(key string) value {
	for _, e := range b.set {
		if e.key == key {
			return e
		}
	}
	return b.child(key, nil, b.line)
}

// one returns the only one of keys that is set.
func (b block) one(keys ...string) value {
	found := value{doc: b.doc}
	hint := "give exactly one of: " + strings.Join(keys, ", ")
	for _, key := range keys {
		if v := b.get(key); v.present() {
			if found.present() {
				b.fail(hint, "has both %s and %s", found.key, key)
			}
			found = v
		}
	}
	if !found.present() {
		b.fail(hint, "needs one of %s", strings.Join(keys, ", "))
	}
	return found
}

// nearest returns the known word that word is most likely a slip for, or "".
func nearest(word string, known []string) string {
	if len(word) > 2*maxName {
		return ""
	}
	word = strings.ToLower(word)
	best, least := "", max(2, len(word)/3)+1
	for _, k := range known {
		if d := levenshtein.ComputeDistance(word, strings.ToLower(k)); d < least && d < len(k) {
			best, least = k, d
		}
	}
	return best
}
