package xml

import (
	"encoding/xml"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"ebb/engine/format"
)

type (
	call  = format.Call
	value = format.Value
)

// Class implements format.Object.
func (*Node) Class() *format.Class { return nodeClass }

var nodeClass = &format.Class{
	Hint: "change a document with setField(path, value)",
	Methods: format.Methods(map[string]func(*Node, call) (value, error){
		"get":      get,
		"getAll":   func(n *Node, c call) (value, error) { return n.values(pathOf(c)) },
		"select":   selectElements,
		"setField": setField,
		"remove":   remove,
		"append":   appendElement,
		"clone":    func(n *Node, _ call) (value, error) { return n.clone(), nil },
		"toString": toString,
	}),
	Properties: map[string]func(format.Object) string{
		"name": func(n format.Object) string { return n.(*Node).element().name.Local },
	},
}

func pathOf(c call) string { return c.Text(0, "an XPath") }

func get(n *Node, c call) (value, error) {
	matches, text, err := n.evaluate(pathOf(c))
	if len(matches) > 0 {
		text = matches[0].Value()
	}
	return text, err
}

func selectElements(n *Node, c call) (value, error) {
	matches, _, err := n.evaluate(pathOf(c))
	var elements []format.Object
	for _, p := range matches {
		if p.attribute != nil || p.node.kind != elementNode {
			return nil, &format.UsageError{Text: "select gives elements; use getAll for attributes and text"}
		}
		elements = append(elements, p.node)
	}
	return elements, err
}

func toString(n *Node, _ call) (value, error) {
	if n.kind != documentNode {
		n = n.clone()
	}
	return strings.TrimPrefix(string(n.appendTo(nil)), format.BOM), nil
}

func setField(n *Node, c call) (value, error) {
	path, text := pathOf(c), ""
	if !c.IsNull(1) {
		text = c.Text(1, "a string, a number or null")
	}
	matches, _, err := n.evaluate(path)
	if err == nil && len(matches) == 0 && text != "" {
		matches, err = n.create(path)
	}
	if err != nil {
		return nil, err
	}
	for _, p := range matches {
		if err := p.set(text); err != nil {
			return nil, fmt.Errorf("cannot set %s: %w", path, err)
		}
	}
	return n, nil
}

func (p *cursor) set(text string) error {
	switch {
	case p.attribute != nil:
		if i := p.node.attribute(p.attribute.Name); i < 0 || p.node.attributes[i].Value != text {
			p.node.changed()
		}
		return p.node.setAttribute(p.attribute.Name, text)
	case p.node.kind == elementNode, p.node.kind == textNode:
		return p.node.setText(text)
	}
	return errors.New("only an element, an attribute or text can be set")
}

// create adds the elements and the attribute that the plain names at the end of a path ask for.
func (n *Node) create(path string) ([]cursor, error) {
	parentPath, last := ".", path
	if i := strings.LastIndexByte(path, '/'); i >= 0 {
		parentPath, last = path[:i], path[i+1:]
	}
	name, isAttribute := strings.CutPrefix(last, "@")
	errMissing := fmt.Errorf("cannot set %s: nothing matches it; add the element with append first", path)
	if !isPlainName(name) || parentPath == "" || strings.HasSuffix(parentPath, "/") {
		return nil, errMissing
	}
	parents, _, err := n.evaluate(parentPath)
	if err == nil && len(parents) == 0 {
		parents, err = n.create(parentPath)
	}
	isNoElement := func(p cursor) bool { return p.attribute != nil || p.node.kind != elementNode }
	if err != nil || slices.ContainsFunc(parents, isNoElement) {
		return nil, errMissing
	}
	for i, parent := range parents {
		if isAttribute {
			parents[i].attribute = &xml.Attr{Name: xml.Name{Local: name}}
			continue
		}
		child := &Node{kind: elementNode, name: xml.Name{Space: parent.node.name.Space, Local: name}}
		child.start = []byte("<" + qualified(child.name) + "/>")
		parent.node.add(child)
		child.changed()
		parents[i].node = child
	}
	return parents, nil
}

func isPlainName(name string) bool {
	for i, r := range name {
		follows := i > 0 && (unicode.IsDigit(r) || r == '-' || r == '.')
		if !unicode.IsLetter(r) && r != '_' && !follows {
			return false
		}
	}
	return name != ""
}

func remove(n *Node, c call) (value, error) {
	matches, _, err := n.evaluate(pathOf(c))
	for _, p := range matches {
		switch {
		case p.attribute != nil:
			p.node.removeAttribute(p.attribute.Name)
		case p.node.kind == documentNode, p.node == p.node.top().element():
			if p.node.top().kind == documentNode {
				return nil, errors.New("cannot remove the root element; return null to filter the message")
			}
		default:
			p.node.unlink()
		}
	}
	return n, err
}

func appendElement(n *Node, c call) (value, error) {
	source, isNode := c.Object(0).(*Node)
	if !isNode {
		var err error
		source, err = parseDecoded([]byte(c.Text(0, "an element, or its text")), new(document))
		if err != nil {
			return nil, err
		}
	}
	added, parent := source.element().clone().rootElement(), n.element()
	if parent.depth()+added.height() > MaxDepth {
		return nil, fmt.Errorf("cannot append: %w", errDepth)
	}
	parent.add(added)
	parent.changed()
	if d := parent.top().document; d != nil {
		d.prefixes = nil
	}
	return added, nil
}

func (n *Node) depth() (depth int) {
	for ; n != nil && n.kind == elementNode; n = n.parent {
		depth++
	}
	return depth
}

func (n *Node) height() (height int) {
	for child := range n.children() {
		if child.kind == elementNode {
			height = max(height, child.height())
		}
	}
	return height + 1
}

// parseText is xml.parse.
func parseText(c call) (value, error) {
	text := []byte(c.Text(0, "a document's text"))
	charset, err := declaredCharset(text)
	if err != nil {
		return nil, err
	}
	return parseDecoded(text, &document{charset: charset})
}

// escapeText is xml.escape.
func escapeText(c call) (value, error) {
	text, err := escape(c.Text(0, "a string or a number"))
	return string(text), err
}
