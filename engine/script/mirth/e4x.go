package mirth

import (
	"slices"
	"strconv"
	"strings"

	"github.com/dop251/goja"
)

// An xmlValue is an E4X XML object, which has one node, or an XMLList, which has any number.
type xmlValue struct {
	module *module
	nodes  []*node
	list   bool
	// A list remembers where it was read from, so that assigning to a missing child creates its ancestors.
	owner    *xmlValue
	property name
	// calling is set between __receiver(x) and the read of the method's name. E4X keeps methods apart from children:
	// msg.name is a child, and msg.name() is not a call of it.
	calling bool
}

func (m *module) wrapNode(n *node) goja.Value {
	if n.object == nil {
		n.object = m.wrap(&xmlValue{module: m, nodes: []*node{n}})
	}
	return n.object
}

func (m *module) wrapList(nodes []*node) goja.Value {
	return m.wrap(&xmlValue{module: m, nodes: nodes, list: true})
}

func (m *module) wrap(x *xmlValue) *goja.Object {
	object := m.vm.NewDynamicObject(x)
	prototype := m.xmlPrototype
	if x.list {
		prototype = m.listPrototype
	}
	_ = object.SetPrototype(prototype) // a new object takes any prototype
	return object
}

// unwrap returns nil for a value that is not XML.
func (m *module) unwrap(value goja.Value) *xmlValue {
	object, ok := value.(*goja.Object)
	if !ok {
		return nil
	}
	if prototype := object.Prototype(); prototype != m.xmlPrototype && prototype != m.listPrototype {
		return nil
	}
	x, _ := object.Export().(*xmlValue)
	return x
}

// nodesOf gives what inserting a value adds: its nodes, or else its text.
func (m *module) nodesOf(value goja.Value) []*node {
	if x := m.unwrap(value); x != nil {
		return slices.Clone(x.nodes)
	}
	return []*node{{kind: textNode, text: value.String()}}
}

func asIndex(key string) (int, bool) {
	if key == "" || key[0] < '0' || key[0] > '9' {
		return 0, false
	}
	index, err := strconv.Atoi(key)
	return index, err == nil
}

func (x *xmlValue) name(key string) name { return parseName(key, x.module.defaultURI) }

func (x *xmlValue) matching(m name) (found []*node) {
	for _, n := range x.nodes {
		found = n.matching(m, found)
	}
	return found
}

func (x *xmlValue) child(m name) goja.Value {
	return x.module.wrap(&xmlValue{module: x.module, nodes: x.matching(m), list: true, owner: x, property: m})
}

// Get reads a child, an attribute, an item or a method.
func (x *xmlValue) Get(key string) goja.Value {
	if x.calling {
		x.calling = false
		return x.method(key)
	}
	index, isIndex := asIndex(key)
	switch {
	case key == "toJSON":
		return x.module.methods["inJSON"]
	case !isIndex:
		return x.child(x.name(key))
	case index < len(x.nodes):
		return x.module.wrapNode(x.nodes[index])
	}
	return goja.Undefined()
}

// method falls back on the methods of strings for one node that holds only text.
func (x *xmlValue) method(key string) goja.Value {
	if method := x.module.methods[key]; method != nil {
		return method
	}
	if len(x.nodes) == 1 && x.hasSimpleContent() {
		if method := x.module.stringPrototype.Get(key); method != nil {
			return method
		}
	}
	panic(x.module.vm.NewTypeError("XML has no method %s, or the value is missing, repeated or has children", key))
}

// Set assigns to a child, an attribute or an item.
func (x *xmlValue) Set(key string, value goja.Value) bool {
	index, isIndex := asIndex(key)
	switch {
	case !isIndex:
		x.put(x.name(key), value)
	case x.list:
		x.putItem(index, value)
	default:
		panic(x.module.vm.NewTypeError("only an XML list can be assigned to by index"))
	}
	return true
}

func (x *xmlValue) put(m name, value goja.Value) {
	switch {
	case len(x.nodes) == 1:
		x.module.putChild(x.nodes[0], m, value)
	case len(x.nodes) > 1:
		panic(x.module.vm.NewTypeError("assignment to a list of %d items: choose one by its index", len(x.nodes)))
	case x.owner == nil || x.property.local == "*" || x.property.attribute:
		panic(x.module.vm.NewTypeError("assignment to an empty list"))
	default:
		created := &node{name: x.property.local, uri: x.property.uri}
		x.module.putChild(created, m, value)
		x.owner.put(x.property, x.module.wrapNode(created))
		x.nodes = x.owner.matching(x.property)
	}
}

func (m *module) putChild(parent *node, child name, value goja.Value) {
	switch {
	case parent.kind != elementNode:
		return
	case child.attribute:
		parent.setAttribute(&node{
			name: child.local, uri: child.uri, prefix: parent.prefixFor(child.uri), text: value.String(),
		})
		return
	case child.local == "*":
		parent.setChildren(m.nodesOf(value))
		return
	}
	// XML takes the child's place under its own name. Text and attributes become the child's text.
	isXML := m.unwrap(value) != nil
	nodes := m.nodesOf(value)
	for i, n := range nodes {
		if !isXML || n.kind == attributeNode {
			nodes[i] = &node{name: child.local, uri: child.uri, prefix: parent.prefixFor(child.uri)}
			nodes[i].addText(n.text)
		}
	}
	old := parent.matching(child, nil)
	if len(old) == 0 {
		parent.insert(len(parent.children), nodes)
		return
	}
	for _, n := range old[1:] {
		n.remove()
	}
	old[0].replaceWith(nodes)
}

// putItem replaces an item of a list. One past the list's end is added as the parent's last child.
func (x *xmlValue) putItem(index int, value goja.Value) {
	nodes := x.module.nodesOf(value)
	if x.module.unwrap(value) == nil && x.owner != nil {
		item := &node{name: x.property.local, uri: x.property.uri}
		if index < len(x.nodes) {
			item = x.nodes[index]
		} else if len(x.nodes) > 0 {
			item = x.nodes[0].clone(nil)
		}
		item.setChildren(nodes)
		nodes = []*node{item}
	}
	parent := x.parent()
	if len(x.nodes) == 0 && x.owner != nil && len(x.owner.nodes) == 1 {
		parent = x.owner.nodes[0]
	}
	switch {
	case len(nodes) == 0:
	case index < len(x.nodes) && x.nodes[index].parent == nil:
		x.nodes = slices.Replace(x.nodes, index, index+1, nodes...)
	case index < len(x.nodes):
		x.nodes[index].replaceWith(nodes)
	case parent != nil && parent.kind == elementNode:
		parent.insert(len(parent.children), nodes)
		x.nodes = append(x.nodes, parent.children[len(parent.children)-1])
	default:
		x.nodes = append(x.nodes, nodes...)
	}
}

// parent is nil unless all the nodes have the same one.
func (x *xmlValue) parent() *node {
	if len(x.nodes) == 0 || slices.ContainsFunc(x.nodes, func(n *node) bool { return n.parent != x.nodes[0].parent }) {
		return nil
	}
	return x.nodes[0].parent
}

// Has reports whether a child, attribute or item is there.
func (x *xmlValue) Has(key string) bool {
	if index, ok := asIndex(key); ok {
		return index < len(x.nodes)
	}
	return len(x.matching(x.name(key))) > 0
}

// Delete removes children, attributes or an item from their document.
func (x *xmlValue) Delete(key string) bool {
	index, isIndex := asIndex(key)
	switch {
	case !isIndex:
		for _, n := range x.matching(x.name(key)) {
			n.remove()
		}
	case index < len(x.nodes):
		x.nodes[index].remove()
		if x.list {
			x.nodes = slices.Delete(x.nodes, index, index+1)
		}
	}
	return true
}

// Keys lists the indexes.
func (x *xmlValue) Keys() []string {
	keys := make([]string, len(x.nodes))
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	return keys
}

func (x *xmlValue) hasSimpleContent() bool {
	if len(x.nodes) == 1 {
		return x.nodes[0].hasSimpleContent()
	}
	return !slices.ContainsFunc(x.nodes, isElement)
}

func (x *xmlValue) String() string {
	switch {
	case !x.hasSimpleContent():
		return toXMLString(x.nodes...)
	case len(x.nodes) == 1:
		return x.nodes[0].content()
	}
	var text strings.Builder
	for _, n := range x.nodes {
		if n.kind != commentNode {
			text.WriteString(n.text)
		}
	}
	return text.String()
}

// equals is == with XML on its left. A missing child equals nothing, not even "".
func (x *xmlValue) equals(value goja.Value) bool {
	if other := x.module.unwrap(value); other != nil {
		return slices.EqualFunc(x.nodes, other.nodes, sameNode)
	}
	return len(x.nodes) == 1 && x.hasSimpleContent() && x.String() == value.String()
}

func sameNode(a, b *node) bool {
	if isElement(a) && isElement(b) {
		return toXMLString(a) == toXMLString(b)
	}
	return a.hasSimpleContent() && b.hasSimpleContent() && a.content() == b.content()
}
