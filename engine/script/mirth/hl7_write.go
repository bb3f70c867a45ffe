package mirth

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// An hl7Writer turns a tree back into HL7 by the names of its elements, as Mirth does: the dots in a name say which
// delimiter follows it, and a gap in the numbers is filled. Elements that are out of order are written where they stand,
// and text is not escaped, since channels have come to rely on both.
type hl7Writer struct {
	out        []byte
	delimiters [4]string // what follows a segment, field, component and subcomponent
	repetition string
	rootDepth  int
	previous   [4]int // the last number written at each depth
	lastField  string
	lastDepth  int
	// trailing says that the last part written has left a delimiter, which goes when its parent ends.
	trailing bool
	err      error
}

func writeHL7(root *node, segmentDelimiter string) (string, error) {
	if root.kind != elementNode {
		return "", errors.New("the transformed message is not XML, so it cannot be written as HL7")
	}
	w := hl7Writer{
		out:        make([]byte, 0, 1024),
		delimiters: [4]string{segmentDelimiter, "|", "^", "&"},
		repetition: "~",
		lastDepth:  -1,
		trailing:   true,
	}
	if separator := root.first("MSH.1"); separator != nil {
		w.delimiters[1] = cmp.Or(separator.content(), "|")
	}
	if root.name != hl7Root {
		w.rootDepth = strings.Count(root.name, ".") + 1
	}
	w.element(root)
	return string(w.out), w.err
}

func (n *node) first(name string) *node {
	if n.name == name {
		return n
	}
	for _, child := range n.children {
		if found := child.first(name); found != nil {
			return found
		}
	}
	return nil
}

func (w *hl7Writer) element(n *node) {
	depth := strings.Count(n.name, ".")
	header := depth == 1 && len(n.name) == 5 && isHeader(n.name[:3])
	switch {
	case n.name == hl7Root:
		w.content(n)
		return
	case header && n.name[4] == '1':
		w.lastField, w.previous[1] = n.name, 1
		w.content(n)
		_, size := utf8.DecodeLastRune(w.out)
		w.delimiters[1] = string(w.out[len(w.out)-size:])
		return
	case header && n.name[4] == '2':
		w.lastField, w.previous[1] = n.name, 2
		w.content(n)
		w.adoptEncoding()
	case n.name == w.lastField:
		w.dropLast()
		w.out = append(w.out, w.repetition...)
		w.previous[2] = 0
		w.content(n)
	default:
		w.begin(n.name, depth)
		w.content(n)
	}
	w.end(depth)
}

func (w *hl7Writer) begin(name string, depth int) {
	switch {
	case depth == 0:
		w.out = append(append(w.out, name...), w.delimiters[1]...)
		w.lastField = ""
	case depth <= 3 && depth >= w.rootDepth:
		number, _ := strconv.Atoi(name[strings.LastIndexByte(name, '.')+1:]) // anything else counts as 0
		if number > maxPosition {
			w.err = fmt.Errorf("an HL7 part is numbered over %d", maxPosition)
			return
		}
		for range number - w.previous[depth] - 1 {
			w.delimit(depth)
		}
		w.previous[depth] = number
		if depth == 1 {
			w.lastField = name
		}
	}
	if depth < 3 {
		w.previous[depth+1] = 0
	}
}

func (w *hl7Writer) end(depth int) {
	if depth < w.lastDepth && w.trailing {
		w.dropLast()
		w.lastDepth = depth
	}
	w.lastDepth = max(w.lastDepth, depth)
	if depth >= w.rootDepth && depth <= 3 {
		w.delimit(depth)
	}
}

func (w *hl7Writer) delimit(depth int) {
	w.out = append(w.out, w.delimiters[depth]...)
	if depth >= 2 {
		w.trailing = w.delimiters[depth] != ""
	}
}

func (w *hl7Writer) dropLast() {
	_, size := utf8.DecodeLastRune(w.out)
	w.out = w.out[:len(w.out)-size]
}

// adoptEncoding takes the delimiters from the start of the output, where a header has just put them.
func (w *hl7Writer) adoptEncoding() {
	found := bytes.SplitN(w.out[min(4, len(w.out)):], nil, 5)
	if len(found) < 2 {
		w.err = errors.New("MSH.2 has fewer than two encoding characters")
		return
	}
	found = append(found, nil, nil)
	w.delimiters[2] = string(found[0])
	w.repetition = string(found[1])
	w.delimiters[3] = string(found[3])
}

// content writes the text that stands before n's first element, and then its elements.
func (w *hl7Writer) content(n *node) {
	text := ""
	afterElement := false
	for _, child := range n.children {
		switch {
		case child.isText() && !afterElement:
			text += child.text
		case isElement(child):
			if text != "" {
				w.text(strings.TrimRight(text, " \t\n"))
			}
			text, afterElement = "", true
			w.element(child)
		}
	}
	w.text(text)
}

// text leaves out a field separator that stands alone, or alone between characters that XML escapes.
func (w *hl7Writer) text(text string) {
	if hasControl(text) {
		w.err = errControl
	}
	for strings.Contains(text, w.delimiters[1]) {
		end := strings.IndexAny(text, "&<>\r")
		if end < 0 {
			break
		}
		if text[:end] != w.delimiters[1] {
			w.out = append(w.out, text[:end]...)
		}
		w.out = append(w.out, text[end])
		text = text[end+1:]
	}
	if text != w.delimiters[1] {
		w.out = append(w.out, text...)
	}
}
