package mirth

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// An xmlWriter writes nodes as Java's serializer does, declaring each namespace where it is first needed.
type xmlWriter struct {
	strings.Builder
	bound []binding
}

func toXMLString(nodes ...*node) string {
	w := xmlWriter{bound: []binding{{}, {"xml", xmlURI}}}
	for _, n := range nodes {
		w.node(n)
	}
	return w.String()
}

func (w *xmlWriter) write(parts ...string) {
	for _, part := range parts {
		w.WriteString(part)
	}
}

func (w *xmlWriter) node(n *node) {
	switch n.kind {
	case textNode:
		w.escaped(n.text, false)
	case cdataNode:
		w.write("<![CDATA[", n.text, "]]>")
	case commentNode:
		w.write("<!--", n.text, "-->")
	case elementNode:
		w.element(n)
	}
}

func (w *xmlWriter) element(n *node) {
	outer := len(w.bound)
	w.write("<", n.qualified())
	for _, a := range n.attributes {
		// The element's own name wins over a declaration that a script has made untrue.
		if prefix, ok := a.declares(); ok && prefix == n.prefix {
			w.bind(prefix, cmp.Or(n.uri, a.text))
		} else if ok {
			w.bind(prefix, a.text)
		}
	}
	for _, a := range n.attributes {
		if _, ok := a.declares(); ok {
			continue
		}
		if a.prefix != "" {
			w.bind(a.prefix, a.uri)
		}
		w.attribute(a.qualified(), a.text)
	}
	if !slices.ContainsFunc(w.bound[outer:], func(b binding) bool { return b.prefix == n.prefix }) {
		w.bind(n.prefix, n.uri)
	}
	if slices.ContainsFunc(n.children, func(c *node) bool { return !c.isText() || c.text != "" }) {
		w.write(">")
		for _, child := range n.children {
			w.node(child)
		}
		w.write("</", n.qualified(), ">")
	} else {
		w.write("/>")
	}
	w.bound = w.bound[:outer]
}

func (w *xmlWriter) bind(prefix, uri string) {
	for _, b := range slices.Backward(w.bound) {
		if b.prefix == prefix && b.uri == uri {
			return
		} else if b.prefix == prefix {
			break
		}
	}
	w.bound = append(w.bound, binding{prefix, uri})
	w.attribute(strings.TrimSuffix("xmlns:"+prefix, ":"), uri)
}

func (w *xmlWriter) attribute(name, value string) {
	w.write(" ", name, `="`)
	w.escaped(value, true)
	w.write(`"`)
}

var entities = [...]string{'&': "&amp;", '<': "&lt;", '>': "&gt;", '"': "&quot;", '\'': "&apos;"}

func (w *xmlWriter) escaped(text string, inAttribute bool) {
	for _, r := range text {
		switch {
		case r == '&', r == '<', r == '>', r == '"' && inAttribute:
			w.write(entities[r])
		case (r == '\n' || r == '\t') && !inAttribute:
			w.WriteRune(r)
		case r < ' ', r > 0xffff, r >= 0x7f && r <= 0x9f && !inAttribute:
			w.write("&#", strconv.Itoa(int(r)), ";")
		default:
			w.WriteRune(r)
		}
	}
}

// toASCIIDocument writes HL7 or delimited text as the XML that Mirth's serializers return.
func toASCIIDocument(root *node) string {
	var w xmlWriter
	w.write(`<?xml version="1.0" encoding="UTF-8"?>`)
	w.ascii(root)
	return w.String()
}

func (w *xmlWriter) ascii(n *node) {
	if n.kind != elementNode {
		w.write(encodeASCII(n.text))
		return
	}
	w.write("<", n.name, ">")
	for _, child := range n.children {
		w.ascii(child)
	}
	w.write("</", n.name, ">")
}

func encodeASCII(text string) string {
	var w xmlWriter
	for _, r := range text {
		switch {
		case int(r) < len(entities) && entities[r] != "":
			w.write(entities[r])
		case r > 0x7f:
			w.write("&#", strconv.Itoa(int(r)), ";")
		default:
			w.WriteRune(r)
		}
	}
	return w.String()
}

// indent is XmlUtil.prettyPrint.
func indent(n *node, depth int) {
	if n.hasSimpleContent() {
		if isBlank(n.content()) {
			n.children = nil
		}
		return
	}
	children := n.children
	n.children = nil
	for _, child := range children {
		indent(child, depth+1)
		n.addText("\n" + strings.Repeat("    ", depth+1)).add(child)
	}
	if isElement(n) {
		n.addText("\n" + strings.Repeat("    ", depth))
	}
}

func escapeXML(text string, inAttribute bool) string {
	var w xmlWriter
	w.escaped(text, inAttribute)
	return w.String()
}

// prettyXML leaves text that is not XML as it is.
func prettyXML(text string) string {
	root, err := parseDocument(text, "")
	if err != nil || !isElement(root) {
		return text
	}
	indent(root, 0)
	return toXMLString(root) + "\n"
}
