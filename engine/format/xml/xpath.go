package xml

import (
	"encoding/xml"
	"maps"
	"strconv"
	"strings"

	"github.com/antchfx/xpath"
)

// cursor is a node or one of its attributes. It implements xpath.NodeNavigator.
type cursor struct {
	node      *Node
	attribute *xml.Attr
	index     int // of the attribute
}

// evaluate returns the nodes and attributes that a path selects, or else its value as text.
func (n *Node) evaluate(path string) (matches []cursor, value string, err error) {
	expression, err := xpath.CompileWithNS(path, n.prefixesFor(path))
	if err != nil && strings.Contains(err.Error(), "prefix") {
		return nil, "", errPath(path, "neither the document nor `namespaces` in channel.yaml declares its prefix")
	}
	if err != nil {
		return nil, "", errPath(path, err)
	}
	defer func() {
		if recover() != nil { // as the library does on an argument of the wrong type; its words may quote the document
			matches, err = nil, errPath(path, "a function has the wrong kind of argument")
		}
	}()
	switch result := expression.Evaluate(&cursor{node: n}).(type) {
	case *xpath.NodeIterator:
		for result.MoveNext() {
			matches = append(matches, *result.Current().(*cursor))
		}
	case float64:
		value = strconv.FormatFloat(result, 'f', -1, 64)
	case bool:
		value = strconv.FormatBool(result)
	case string:
		value = result
	}
	return matches, value, nil
}

func (n *Node) values(path string) ([]string, error) {
	matches, value, err := n.evaluate(path)
	if value != "" {
		return []string{value}, nil
	}
	values := make([]string, len(matches))
	for i := range matches {
		values[i] = matches[i].Value()
	}
	return values, err
}

// prefixesFor returns what the prefixes in a path stand for: as the channel says, or else as the document first does.
func (n *Node) prefixesFor(path string) map[string]string {
	if !strings.Contains(path, ":") {
		return nil
	}
	top := n.top()
	d := top.document
	if d == nil {
		d = new(document)
	}
	if d.prefixes == nil {
		d.prefixes = map[string]string{"xml": xmlNamespace}
		maps.Copy(d.prefixes, d.namespaces)
		top.collectPrefixes(d.prefixes)
	}
	return d.prefixes
}

func (n *Node) collectPrefixes(into map[string]string) {
	for _, attribute := range n.attributes {
		if _, known := into[attribute.Name.Local]; attribute.Name.Space == "xmlns" && !known {
			into[attribute.Name.Local] = attribute.Value
		}
	}
	for child := range n.children() {
		child.collectPrefixes(into)
	}
}

var nodeTypes = [...]xpath.NodeType{
	documentNode: xpath.RootNode, elementNode: xpath.ElementNode, textNode: xpath.TextNode, commentNode: xpath.CommentNode,
}

func (p *cursor) NodeType() xpath.NodeType {
	if p.attribute != nil {
		return xpath.AttributeNode
	}
	return nodeTypes[p.node.kind]
}

func (p *cursor) name() xml.Name {
	if p.attribute != nil {
		return p.attribute.Name
	}
	return p.node.name
}

func (p *cursor) LocalName() string { return p.name().Local }

// Prefix is always empty, so that a name with no prefix in a path matches in any namespace.
func (p *cursor) Prefix() string { return "" }

func (p *cursor) NamespaceURL() string {
	if p.attribute != nil && p.attribute.Name.Space == "" {
		return ""
	}
	return p.node.namespace(p.name().Space)
}

func (p *cursor) Value() string {
	if p.attribute != nil {
		return p.attribute.Value
	}
	return p.node.value()
}

func (p *cursor) Copy() xpath.NodeNavigator { return new(*p) }

func (p *cursor) MoveTo(other xpath.NodeNavigator) bool {
	*p = *other.(*cursor)
	return true
}

func (p *cursor) MoveToRoot() { *p = cursor{node: p.node.top()} }

func (p *cursor) MoveToParent() bool {
	switch {
	case p.attribute != nil:
		p.attribute = nil
	case p.node.parent != nil:
		p.node = p.node.parent
	default:
		return false
	}
	return true
}

func (p *cursor) MoveToNextAttribute() bool {
	from := 0
	if p.attribute != nil {
		from = p.index + 1
	}
	for i := from; i < len(p.node.attributes); i++ {
		if !isDeclaration(p.node.attributes[i].Name) {
			p.attribute, p.index = &p.node.attributes[i], i
			return true
		}
	}
	return false
}

func (p *cursor) MoveToChild() bool    { return p.move(p.node.first, following) }
func (p *cursor) MoveToNext() bool     { return p.move(p.node.next, following) }
func (p *cursor) MoveToPrevious() bool { return p.move(p.node.previous, preceding) }

func (p *cursor) MoveToFirst() bool {
	return p.node.previous != nil && p.move(p.node.parent.first, following)
}

func following(n *Node) *Node { return n.next }
func preceding(n *Node) *Node { return n.previous }

// move goes to the first node that XPath sees, starting at to.
func (p *cursor) move(to *Node, step func(*Node) *Node) bool {
	for to != nil && to.kind == otherNode {
		to = step(to)
	}
	if to == nil || p.attribute != nil {
		return false
	}
	p.node = to
	return true
}
