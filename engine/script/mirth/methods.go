package mirth

import (
	"slices"

	"github.com/dop251/goja"
)

var (
	anyChild     = name{local: "*", anyURI: true}
	anyAttribute = name{local: "*", anyURI: true, attribute: true}
	nodeKinds    = [...]string{"element", "text", "text", "attribute", "comment"}
)

// A method gets the XML that it was called on. What it returns is converted for the script.
type (
	listMethod func(x *xmlValue, call goja.FunctionCall) any
	nodeMethod func(n *node, call goja.FunctionCall) any
)

func (m *module) defineMethods() {
	m.methods = map[string]goja.Value{}
	define := func(name string, method listMethod) {
		m.methods[name] = m.vm.ToValue(func(call goja.FunctionCall) goja.Value {
			x := m.unwrap(call.This)
			if x == nil {
				panic(m.vm.NewTypeError("%s was called on something that is not XML", name))
			}
			return m.toValue(method(x, call))
		})
	}
	for name, method := range m.listMethods() {
		define(name, method)
	}
	for name, method := range m.nodeMethods() {
		define(name, func(x *xmlValue, call goja.FunctionCall) any {
			if len(x.nodes) != 1 {
				panic(m.vm.NewTypeError("%s needs one XML item, and the list has %d", name, len(x.nodes)))
			}
			return method(x.nodes[0], call)
		})
	}
}

func (m *module) toValue(result any) goja.Value {
	switch result := result.(type) {
	case nil:
		return goja.Undefined()
	case *node:
		return m.wrapNode(result)
	case []*node:
		return m.wrapList(result)
	}
	return m.vm.ToValue(result)
}

// nameArgument is the name given to a method, or any name if there is none.
func (x *xmlValue) nameArgument(call goja.FunctionCall) name {
	if len(call.Arguments) == 0 {
		return anyChild
	}
	return x.name(call.Argument(0).String())
}

func only(nodes []*node, keep func(*node) bool) []*node {
	return slices.DeleteFunc(nodes, func(n *node) bool { return !keep(n) })
}

// listMethods work on any number of nodes.
func (m *module) listMethods() map[string]listMethod {
	type call = goja.FunctionCall
	text := func(x *xmlValue, _ call) any { return x.String() }
	return map[string]listMethod{
		"toString":          text,
		"toJSON":            text,
		"toXMLString":       func(x *xmlValue, _ call) any { return toXMLString(x.nodes...) },
		"valueOf":           func(_ *xmlValue, c call) any { return c.This },
		"length":            func(x *xmlValue, _ call) any { return len(x.nodes) },
		"children":          func(x *xmlValue, _ call) any { return x.child(anyChild) },
		"attributes":        func(x *xmlValue, _ call) any { return x.matching(anyAttribute) },
		"text":              func(x *xmlValue, _ call) any { return only(x.matching(anyChild), (*node).isText) },
		"elements":          func(x *xmlValue, c call) any { return only(x.matching(x.nameArgument(c)), isElement) },
		"attribute":         func(x *xmlValue, c call) any { return x.child(x.name("@" + c.Argument(0).String())) },
		"hasOwnProperty":    func(x *xmlValue, c call) any { return x.Has(c.Argument(0).String()) },
		"hasSimpleContent":  func(x *xmlValue, _ call) any { return x.hasSimpleContent() },
		"hasComplexContent": func(x *xmlValue, _ call) any { return !x.hasSimpleContent() },
		"comments": func(x *xmlValue, _ call) any {
			return only(x.matching(anyChild), func(n *node) bool { return n.kind == commentNode })
		},
		"child": func(x *xmlValue, c call) any {
			index, isIndex := asIndex(c.Argument(0).String())
			if !isIndex {
				return x.child(x.nameArgument(c))
			}
			var found []*node
			for _, n := range x.nodes {
				if index < len(n.children) {
					found = append(found, n.children[index])
				}
			}
			return found
		},
		"descendants": func(x *xmlValue, c call) any {
			var found []*node
			for _, n := range x.nodes {
				found = n.descendants(x.nameArgument(c), found)
			}
			return found
		},
		"contains": func(x *xmlValue, c call) any {
			return slices.ContainsFunc(x.nodes, func(n *node) bool {
				return m.unwrap(m.wrapNode(n)).equals(c.Argument(0))
			})
		},
		"copy": func(x *xmlValue, _ call) any {
			copies := make([]*node, len(x.nodes))
			for i, n := range x.nodes {
				copies[i] = n.clone(nil)
			}
			if !x.list {
				return copies[0]
			}
			return copies
		},
		"parent": func(x *xmlValue, _ call) any {
			if parent := x.parent(); parent != nil {
				return parent
			}
			if len(x.nodes) == 1 {
				return goja.Null()
			}
			return nil
		},
		// where is what the importer writes for list.(condition).
		"where": func(x *xmlValue, c call) any {
			accepts, ok := goja.AssertFunction(c.Argument(0))
			if !ok {
				panic(m.vm.NewTypeError("where needs a function"))
			}
			return only(slices.Clone(x.nodes), func(n *node) bool {
				verdict, err := accepts(nil, m.wrapNode(n))
				if err != nil {
					panic(err)
				}
				return verdict.ToBoolean()
			})
		},
		// inJSON is what JSON.stringify makes of XML: its text in Mirth 3.4 to 3.6. Other versions leave a list out,
		// and fail on a single node.
		"inJSON": func(x *xmlValue, _ call) any {
			if m.xmlAsTextInJSON {
				return x.String()
			}
			if !x.list {
				panic(m.vm.NewTypeError("XML cannot be written as JSON: call toString() on it"))
			}
			return nil
		},
	}
}

// nodeMethods need exactly one node.
func (m *module) nodeMethods() map[string]nodeMethod {
	type call = goja.FunctionCall
	return map[string]nodeMethod{
		"childIndex": func(n *node, _ call) any { return n.index() },
		"nodeKind":   func(n *node, _ call) any { return nodeKinds[n.kind] },
		"localName": func(n *node, _ call) any {
			if n.name == "" {
				return goja.Null()
			}
			return n.name
		},
		"name": func(n *node, _ call) any {
			if n.name == "" {
				return goja.Null()
			}
			return m.construct("QName", n.uri, n.name)
		},
		"namespace": func(n *node, c call) any {
			if len(c.Arguments) == 0 {
				return m.construct("Namespace", n.prefix, n.uri)
			}
			for _, b := range n.bindings() {
				if b.prefix == c.Argument(0).String() {
					return m.construct("Namespace", b.prefix, b.uri)
				}
			}
			return nil
		},
		"namespaceDeclarations": func(n *node, _ call) any {
			var declared []any
			for _, a := range n.attributes {
				if prefix, ok := a.declares(); ok {
					declared = append(declared, m.construct("Namespace", prefix, a.text))
				}
			}
			return m.vm.NewArray(declared...)
		},
		"addNamespace": func(n *node, c call) any {
			if b, prefixed := m.namespaceOf(c.Argument(0)); prefixed {
				n.declare(b.prefix, b.uri)
			}
			return c.This
		},
		"setNamespace": func(n *node, c call) any {
			b, _ := m.namespaceOf(c.Argument(0))
			n.prefix, n.uri = b.prefix, b.uri
			return nil
		},
		"setLocalName": func(n *node, c call) any {
			n.name = parseName(c.Argument(0).String(), "").local
			return nil
		},
		"setName": func(n *node, c call) any {
			to := parseName(c.Argument(0).String(), m.defaultURI)
			n.name, n.uri, n.prefix = to.local, to.uri, n.prefixFor(to.uri)
			return nil
		},
		"appendChild": func(n *node, c call) any {
			n.insert(len(n.children), m.nodesOf(c.Argument(0)))
			return n
		},
		"prependChild": func(n *node, c call) any {
			n.insert(0, m.nodesOf(c.Argument(0)))
			return n
		},
		"setChildren": func(n *node, c call) any {
			n.setChildren(m.nodesOf(c.Argument(0)))
			return n
		},
		"insertChildAfter":  func(n *node, c call) any { return m.insertBeside(n, c, 1, 0) },
		"insertChildBefore": func(n *node, c call) any { return m.insertBeside(n, c, 0, len(n.children)) },
		"replace": func(n *node, c call) any {
			key := c.Argument(0).String()
			if index, ok := asIndex(key); !ok {
				m.putChild(n, parseName(key, m.defaultURI), c.Argument(1))
			} else if index < len(n.children) {
				n.children[index].replaceWith(m.nodesOf(c.Argument(1)))
			}
			return n
		},
	}
}

// insertBeside inserts at an offset from a child, or at ifNull. Given a list in place of the child, it does nothing.
func (m *module) insertBeside(parent *node, call goja.FunctionCall, offset, ifNull int) any {
	at := ifNull
	if !goja.IsNull(call.Argument(0)) {
		sibling := m.unwrap(call.Argument(0))
		if sibling == nil || sibling.list {
			return nil
		}
		at = slices.Index(parent.children, sibling.nodes[0])
		if at < 0 {
			return parent
		}
		at += offset
	}
	parent.insert(at, m.nodesOf(call.Argument(1)))
	return parent
}

func (m *module) namespaceOf(value goja.Value) (b binding, prefixed bool) {
	b.uri = value.String()
	if object, ok := value.(*goja.Object); ok {
		if prefix := object.Get("prefix"); prefix != nil && goja.IsString(prefix) {
			return binding{prefix.String(), b.uri}, true
		}
	}
	return b, false
}

// construct makes an instance of one of the classes in js/xml.js.
func (m *module) construct(class string, first, second string) goja.Value {
	object, err := m.vm.New(m.classes.Get(class), m.vm.ToValue(first), m.vm.ToValue(second))
	if err != nil {
		panic(err)
	}
	return object
}
