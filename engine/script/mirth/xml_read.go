package mirth

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const maxNesting = 500

var (
	errTooDeep      = fmt.Errorf("the XML is nested more than %d deep", maxNesting)
	attributeSpaces = strings.NewReplacer("\n", " ", "\t", " ")
)

func isBlank(text string) bool { return trim(text) == "" }

// trim removes what Java takes for white space: everything up to the space character.
func trim(text string) string { return strings.TrimFunc(text, func(r rune) bool { return r <= ' ' }) }

// parseXML reads a sequence of nodes as Mirth does: comments stay, processing instructions go, and white space goes only
// where it stands between other nodes.
func parseXML(text, defaultURI string) ([]*node, error) {
	text = trim(strings.TrimPrefix(text, "\ufeff"))
	if strings.HasPrefix(text, "<?xml") {
		_, text, _ = strings.Cut(text, "?>")
	}
	top := &node{uri: defaultURI}
	open, depth := top, 0
	decoder := xml.NewDecoder(strings.NewReader(text))
	for {
		start := decoder.InputOffset()
		token, err := decoder.RawToken()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		source := text[start:decoder.InputOffset()]
		switch token := token.(type) {
		case xml.StartElement:
			depth++
			if depth > maxNesting {
				return nil, errTooDeep
			}
			open = open.add(&node{name: token.Name.Local, prefix: token.Name.Space})
			if err := open.readTag(token, source); err != nil {
				return nil, err
			}
		case xml.EndElement:
			if open == top || open.name != token.Name.Local || open.prefix != token.Name.Space {
				return nil, fmt.Errorf("the XML has an unexpected </%s>", token.Name.Local)
			}
			open.dropIndentation()
			open = open.parent
			depth--
		case xml.CharData:
			child := open.add(&node{kind: textNode, text: string(token)})
			if strings.HasPrefix(source, "<![CDATA[") {
				child.kind = cdataNode
			}
		case xml.Comment:
			open.add(&node{kind: commentNode, text: string(token)})
		case xml.Directive:
			return nil, errors.New("the XML has a DOCTYPE, which is not allowed")
		}
	}
	if open != top {
		return nil, fmt.Errorf("the XML ends inside <%s>", open.name)
	}
	top.dropIndentation()
	for _, child := range top.children {
		child.parent = nil
	}
	return top.children, nil
}

// parseDocument returns the last element of the text, or its only node.
func parseDocument(text, defaultURI string) (*node, error) {
	if !strings.Contains(text, "<") {
		return &node{kind: textNode, text: text}, nil
	}
	nodes, err := parseXML(text, defaultURI)
	if err != nil || len(nodes) == 0 {
		return &node{kind: textNode}, err
	}
	for _, n := range slices.Backward(nodes) {
		if isElement(n) {
			return n, nil
		}
	}
	return nodes[0], nil
}

func (n *node) readTag(tag xml.StartElement, source string) error {
	for _, a := range tag.Attr {
		// A line end in a value counts as a space unless it is a character reference, which the decoder does not tell.
		if strings.ContainsAny(a.Value, "\n\t") {
			a.Value = attributeAsWritten(source, a)
		}
		n.setAttribute(&node{name: a.Name.Local, prefix: a.Name.Space, text: a.Value})
	}
	var bound bool
	if n.uri, bound = n.resolve(n.prefix); !bound {
		return fmt.Errorf("the XML prefix %q is not declared", n.prefix)
	}
	for _, a := range n.attributes {
		if _, ok := a.declares(); ok {
			a.uri = xmlnsURI
		} else if a.prefix != "" {
			if a.uri, bound = n.resolve(a.prefix); !bound {
				return fmt.Errorf("the XML prefix %q is not declared", a.prefix)
			}
		}
	}
	return nil
}

func attributeAsWritten(tagSource string, a xml.Attr) string {
	flat := attributeSpaces.Replace(strings.ReplaceAll(tagSource, "\r\n", " "))
	token, _ := xml.NewDecoder(strings.NewReader(flat)).RawToken() // it was read once already
	tag, _ := token.(xml.StartElement)
	for _, again := range tag.Attr {
		if again.Name == a.Name {
			return again.Value
		}
	}
	return a.Value
}

// resolve finds a prefix's namespace while a document is being read. The outermost node holds the default namespace.
func (n *node) resolve(prefix string) (uri string, bound bool) {
	for ; n.parent != nil; n = n.parent {
		for _, a := range n.attributes {
			if declared, ok := a.declares(); ok && declared == prefix {
				return a.text, true
			}
		}
	}
	if prefix == "xml" {
		return xmlURI, true
	}
	return n.uri, prefix == ""
}

func (n *node) dropIndentation() {
	if slices.ContainsFunc(n.children, func(c *node) bool { return !c.isText() }) {
		n.children = slices.DeleteFunc(n.children, func(c *node) bool { return c.isText() && isBlank(c.text) })
	}
}
