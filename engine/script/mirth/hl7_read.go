package mirth

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	hl7Root = "HL7Message"
	// maxPosition bounds the delimiters that one element's number can ask for.
	maxPosition = 100_000
)

var errControl = errors.New("the message has a control character, which Mirth's XML cannot hold")

// isName reports whether text can name an XML element.
func isName(text string) bool {
	for i, r := range text {
		mayStart := unicode.IsLetter(r) || r == '_'
		mayFollow := unicode.IsDigit(r) || r == '.' || r == '-'
		if !mayStart && (i == 0 || !mayFollow) {
			return false
		}
	}
	return text != ""
}

func isHeader(segment string) bool { return segment == "MSH" || segment == "FHS" || segment == "BHS" }

func hasControl(text string) bool {
	for _, c := range []byte(text) {
		if c < ' ' && c != '\r' && c != '\n' && c != '\t' {
			return true
		}
	}
	return false
}

// A partName is the name of a segment, field, component or subcomponent. It remembers the names of its parts, so that
// reading a message does not build them again.
type partName struct {
	text  string
	parts []*partName
}

func (p *partName) part(number int) *partName {
	for len(p.parts) < number {
		p.parts = append(p.parts, &partName{text: p.text + "." + strconv.Itoa(len(p.parts)+1)})
	}
	return p.parts[number-1]
}

// An hl7Reader makes the tree of Mirth's lenient parser. Escape sequences stay as they are written.
type hl7Reader struct {
	segments map[string]*partName

	field, component, repetition, subcomponent string
	// Nodes and lists of children are allocated many at a time, since a message has hundreds.
	nodes []node
	lists []*node
}

func (r *hl7Reader) read(text string, t dataType) (*node, error) {
	defer func() { r.nodes, r.lists = nil, nil }()
	text = trim(text)
	if hasControl(strings.ReplaceAll(text, t.SegmentDelimiter, "")) {
		return nil, errControl
	}
	if len(text) < 6 {
		return nil, errors.New("the message is too short to be HL7")
	}
	encoding := r.readDelimiters(text)
	if !t.HandleRepetitions {
		r.repetition = ""
	}
	if !t.HandleSubcomponents {
		r.subcomponent = ""
	}
	if len(r.segments) > 256 || r.segments == nil {
		r.segments = map[string]*partName{}
	}
	root := &node{name: hl7Root}
	// Each character of the delimiter ends a segment.
	for text != "" {
		line := text
		text = ""
		if end := strings.IndexAny(line, t.SegmentDelimiter); end >= 0 {
			text = strings.TrimLeft(line[end:], t.SegmentDelimiter)
			line = line[:end]
		}
		if err := r.segment(root, line, encoding); err != nil {
			return nil, err
		}
	}
	return root, nil
}

// readDelimiters returns the encoding characters as MSH.2 will show them.
func (r *hl7Reader) readDelimiters(text string) string {
	r.field = "|"
	encoding := []string{"^", "~", "", ""}
	if isHeader(strings.ToUpper(text[:3])) {
		_, size := utf8.DecodeRuneInString(text[3:])
		r.field = text[3 : 3+size]
		declared, _, _ := strings.Cut(text[3+size:], r.field)
		copy(encoding, strings.SplitN(declared, "", 5))
	}
	if strings.HasPrefix(text[4:], "^~&|") {
		encoding = []string{"^", "~", `\`, "&"}
	}
	r.component = encoding[0]
	r.repetition = encoding[1]
	r.subcomponent = encoding[3]
	return strings.Join(encoding, "")
}

func (r *hl7Reader) segment(root *node, line, encoding string) error {
	id, fields, hasFields := strings.Cut(line, r.field)
	id = trim(id)
	name := r.segments[id]
	if name == nil {
		if !isName(id) {
			return fmt.Errorf("segment %d does not begin with a name", len(root.children)+1)
		}
		name = &partName{text: strings.Clone(id)}
		r.segments[name.text] = name
	}
	segment := r.element(root, name, strings.Count(line, r.field)+1)
	if !hasFields {
		return nil
	}
	number := 0
	for field := range strings.SplitSeq(fields, r.field) {
		number++
		switch {
		case number == 1 && field != "" && isHeader(id):
			r.leaf(segment, name.part(1), r.field)
			r.leaf(segment, name.part(2), encoding)
			number++
		case r.repetition == "":
			r.repeat(segment, name.part(number), field)
		default:
			for text := range strings.SplitSeq(field, r.repetition) {
				r.repeat(segment, name.part(number), text)
			}
		}
	}
	return nil
}

func (r *hl7Reader) repeat(segment *node, name *partName, text string) {
	if text == "" {
		r.leaf(segment, name, "")
		return
	}
	field := r.element(segment, name, strings.Count(text, r.component)+1)
	for text := range strings.SplitSeq(text, r.component) {
		name := name.part(len(field.children) + 1)
		if r.subcomponent == "" || !strings.Contains(text, r.subcomponent) {
			r.leaf(field, name, text)
			continue
		}
		component := r.element(field, name, 0)
		for text := range strings.SplitSeq(text, r.subcomponent) {
			r.leaf(component, name.part(len(component.children)+1), text)
		}
	}
}

func (r *hl7Reader) leaf(parent *node, name *partName, text string) {
	if text == "" {
		r.element(parent, name, 0)
		return
	}
	child := r.element(parent, name, 1).add(r.newNode())
	child.kind, child.text = textNode, text
}

func (r *hl7Reader) element(parent *node, name *partName, children int) *node {
	if len(r.lists) < children {
		r.lists = make([]*node, max(children, 128))
	}
	n := parent.add(r.newNode())
	n.name, n.children = name.text, r.lists[:0:children]
	r.lists = r.lists[children:]
	return n
}

func (r *hl7Reader) newNode() *node {
	if len(r.nodes) == 0 {
		r.nodes = make([]node, 64)
	}
	n := &r.nodes[0]
	r.nodes = r.nodes[1:]
	return n
}
