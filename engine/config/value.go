package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"gopkg.in/yaml.v3"

	"ebb/engine/config/schema"
	"ebb/engine/config/yamlfile"
)

// Value is one place in a file. Reading it never fails outright: the loader keeps the first fault and
// the reader gets a harmless stand-in, so the code that reads a file is a plain list of its settings.
// The same code makes the JSON Schema, so a reader must go on to its end whatever it has read.
type Value struct {
	doc   *document
	node  *yaml.Node    // nil when the setting is absent
	Key   string        // its own key, in a mapping
	path  string        // such as destinations[0].mllp.port
	line  int           // its parent's, when absent
	code  string        // of the faults at and below it
	shape *schema.Shape // nil, except while a schema is being made
}

// Present reports whether the file has the setting.
func (v Value) Present() bool { return v.node != nil }

func (v Value) fault(hint, format string, args ...any) *Error {
	subject := v.path
	if subject == "" {
		subject = "the file"
	}
	return &Error{File: v.doc.name, Line: v.line, Code: v.code, Message: subject + " " + fmt.Sprintf(format, args...), Hint: hint}
}

// Fail records a fault. The format continues a sentence that starts with the setting's path.
func (v Value) Fail(hint, format string, args ...any) { v.doc.fail(v.fault(hint, format, args...)) }

// Postpone records a fault that stops only the commands that use connections, so that `ebb validate --connect`
// can still try them.
func (v Value) Postpone(hint, why string) {
	fault := v.fault(hint, "%s", why)
	fault.Code = CodeUntried
	v.doc.postpone(fault)
}

// Required is v, and a fault when it is absent.
func (v Value) Required(example string) Value {
	if !v.Present() {
		if v.shape != nil {
			v.shape.Required = true
		}
		v.Fail(fmt.Sprintf("add it, as in `%s: %s`", v.Key, example), "is missing")
	}
	return v
}

// Refuse is a fault when v is present.
func (v Value) Refuse(hint, why string) {
	if v.Present() {
		v.Fail(hint, "%s", why)
	}
}

// InRule marks v as part of a retention rule.
func (v Value) InRule() Value {
	v.code = CodeRetention
	return v
}

// Origin is the file and line of the setting, or Default.
func (v Value) Origin() string {
	if !v.Present() {
		return Default
	}
	return fmt.Sprintf("%s:%d", v.doc.name, v.line)
}

// filled reports whether there is something to read. A key with nothing after it is a fault, never
// the default: that is what a file looks like when it is cut short.
func (v Value) filled() bool {
	if v.Present() && yamlfile.IsNull(v.node) {
		v.Fail("give it a value or remove it, and check that the file was saved whole", "is empty")
		return false
	}
	return v.Present()
}

func (v Value) child(key string, node *yaml.Node, line int) Value {
	path := key
	if strings.ContainsFunc(key, func(r rune) bool { return r < '!' || r > '~' }) {
		path = fmt.Sprintf("%q", key)
	}
	if v.path != "" {
		path = v.path + "." + path
	}
	return Value{doc: v.doc, node: node, Key: key, path: path, line: line, code: v.code}
}

// List returns the items of a sequence.
func (v Value) List() []Value {
	if !v.filled() {
		return nil
	}
	if v.shape != nil {
		return []Value{v.surveyChild(v.Key, v.shape.Item())}
	}
	if v.node.Kind != yaml.SequenceNode {
		v.Fail("start each item with `- `, or write [a, b]", "must be a list")
		return nil
	}
	items := make([]Value, len(v.node.Content))
	for i, n := range v.node.Content {
		items[i] = Value{
			doc:  v.doc,
			node: yamlfile.Follow(n),
			Key:  v.Key,
			path: fmt.Sprintf("%s[%d]", v.path, i),
			line: n.Line,
			code: v.code,
		}
	}
	return items
}

// Scalars is List, where one item may be written without brackets.
func (v Value) Scalars() []Value {
	if v.IsScalar() {
		return []Value{v}
	}
	return v.List()
}

// Entries returns the values of a mapping whose keys are the user's own, with `<<` merged in.
func (v Value) Entries() []Value {
	if !v.filled() {
		return nil
	}
	if v.shape != nil {
		return []Value{v.surveyChild("key", v.shape.Entry())}
	}
	if v.node.Kind != yaml.MappingNode {
		v.Fail("write `key: value` pairs, with a space after each colon", "must be a mapping of keys to values")
		return nil
	}
	var entries, merged []Value
	lines := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		key := yamlfile.Follow(pair[0])
		e := v.child(key.Value, yamlfile.Follow(pair[1]), pair[0].Line)
		first, twice := lines[e.Key]
		lines[e.Key] = e.line
		switch {
		case key.Kind != yaml.ScalarNode:
			v.Fail("read a variable with { env: NAME }, and put quotes around text in braces", "has a key that is not plain text")
		case twice:
			e.Fail("keep one of the two", "is given twice, first on line %d", first)
		case key.Tag == "!!merge":
			merged = append(merged, v.merge(e)...)
		default:
			entries = append(entries, e)
		}
	}
	for _, e := range merged {
		if _, set := lines[e.Key]; !set {
			lines[e.Key] = e.line
			entries = append(entries, e)
		}
	}
	return entries
}

func (v Value) merge(from Value) (entries []Value) {
	sources := []Value{from}
	if from.node.Kind == yaml.SequenceNode {
		sources = from.List()
	}
	for _, s := range sources {
		s.path = v.path
		entries = append(entries, s.Entries()...)
	}
	return entries
}

// Block is a mapping whose keys are Ebb's.
type Block struct {
	Value
	set []Value
}

// Block refuses any key but the known ones. An absent value gives a block in which all are absent.
func (v Value) Block(known ...string) Block {
	if v.shape != nil && v.Present() {
		return v.surveyBlock(known)
	}
	if v.Present() && v.node.Kind != yaml.MappingNode && !yamlfile.IsNull(v.node) {
		v.Fail("write `key: value` pairs, with a space after each colon; "+keysHint(known), "must be a mapping of keys to values")
	}
	b := Block{Value: v, set: v.Entries()}
	for _, e := range b.set {
		if !slices.Contains(known, e.Key) {
			b.failUnknown(e, known)
		}
	}
	return b
}

func keysHint(known []string) string { return "the keys here are: " + strings.Join(known, ", ") }

func (b Block) failUnknown(e Value, known []string) {
	at := b.Value
	at.line = e.line
	// A mistake in punctuation can turn a secret into a key, so such keys are not repeated.
	if before, _, found := strings.Cut(e.Key, ":"); found {
		at.Fail("put a space after the colon", "has an unknown key that starts %q", before+":")
	} else if near := nearest(e.Key, known); near != "" {
		at.Fail(fmt.Sprintf("did you mean %q?", near), "has the unknown key %q; the nearest known key is %q", e.Key, near)
	} else if yamlfile.IsNull(e.node) && b.node.Style&yaml.FlowStyle != 0 {
		at.Fail("put quotes around a value that holds a comma; "+keysHint(known), "has an unknown key with no value")
	} else {
		at.Fail(keysHint(known), "has the unknown key %q", e.Key)
	}
}

// Get returns the value of a key, which may be absent.
func (b Block) Get(key string) Value {
	for _, e := range b.set {
		if e.Key == key {
			return e
		}
	}
	return b.child(key, nil, b.line)
}

// One returns the only one of keys that is set.
func (b Block) One(keys ...string) Value {
	if b.shape != nil && b.Present() && len(keys) > 0 {
		b.shape.OneOf = keys
		return b.Get(keys[b.shape.Visits("one")%len(keys)])
	}
	found := Value{doc: b.doc}
	hint := "give exactly one of: " + strings.Join(keys, ", ")
	for _, key := range keys {
		if v := b.Get(key); v.Present() {
			if found.Present() {
				b.Fail(hint, "has both %s and %s", found.Key, key)
			}
			found = v
		}
	}
	if !found.Present() {
		b.Fail(hint, "needs one of %s", strings.Join(keys, ", "))
	}
	return found
}

// nearest returns the known word that word is most likely a misspelling of, or "".
func nearest(word string, known []string) string {
	if len(word) > 2*maxName {
		return ""
	}
	word = strings.ToLower(word)
	best := ""
	least := max(2, len(word)/3) + 1
	for _, k := range known {
		if d := levenshtein.ComputeDistance(word, strings.ToLower(k)); d < least && d < len(k) {
			best, least = k, d
		}
	}
	return best
}
