package mirth

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits of one file.
const (
	maxFile     = 256 << 20
	maxNesting  = 200
	maxElements = 4_000_000
)

// An element is a piece of an export. Every method takes a nil element, which stands for one that is missing.
type element struct {
	name       string
	value      string
	attributes []xml.Attr
	children   []*element
}

// find follows a path of names, such as "properties/host".
func (e *element) find(path string) *element {
	for name := range strings.SplitSeq(path, "/") {
		var next *element
		for _, child := range e.all() {
			if child.name == name {
				next = child
				break
			}
		}
		e = next
	}
	return e
}

func (e *element) all() []*element {
	if e == nil {
		return nil
	}
	return e.children
}

// raw is the text at a path, exactly.
func (e *element) raw(path string) string {
	if found := e.find(path); found != nil {
		return found.value
	}
	return ""
}

func (e *element) text(path string) string { return strings.TrimSpace(e.raw(path)) }
func (e *element) is(path string) bool     { return e.text(path) == "true" }
func (e *element) isNot(path string) bool  { return e.text(path) == "false" }

// number is 0 for anything but a whole number.
func (e *element) number(path string) int {
	n, _ := strconv.Atoi(e.text(path))
	return n
}

func (e *element) texts() (texts []string) {
	for _, child := range e.all() {
		texts = append(texts, child.value)
	}
	return texts
}

func (e *element) attribute(name string) string {
	if e != nil {
		for _, a := range e.attributes {
			if a.Name.Local == name {
				return a.Value
			}
		}
	}
	return ""
}

// An entry is one of a Java map's.
type entry struct {
	key   string
	value *element
}

func (e *element) entries() (entries []entry) {
	for _, child := range e.all() {
		if len(child.children) == 2 {
			entries = append(entries, entry{child.children[0].value, child.children[1]})
		}
	}
	return entries
}

// Mirth writes references to control characters, which XML forbids. They pass the decoder as private-use characters.
var controlReference = lazyRegexp(`&#x([0-8bcefBCEF]|1[0-9a-fA-F]);`)

const controlBase = 0x10FF00

func restoreControls(r rune) rune {
	if r >= controlBase && r < controlBase+' ' {
		return r - controlBase
	}
	return r
}

var errFileTooLarge = fmt.Errorf("it is over %d MiB", maxFile>>20)

func readLimited(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFile+1))
	if len(data) > maxFile {
		return nil, errFileTooLarge
	}
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return data, err
}

// parseElements returns the top-level elements. A message export has many.
func parseElements(data []byte) ([]*element, error) {
	data = controlReference().ReplaceAllFunc(data, func(reference []byte) []byte {
		code, _ := strconv.ParseInt(string(reference[3:len(reference)-1]), 16, 32) // the pattern has only hex digits
		return fmt.Appendf(nil, "&#%d;", controlBase+code)
	})
	decoder := xml.NewDecoder(bytes.NewReader(data))
	decoder.CharsetReader = func(name string, r io.Reader) (io.Reader, error) {
		if strings.HasPrefix(strings.ToUpper(name), "UTF-16") { // readLimited has decoded it
			return r, nil
		}
		charset, err := ianaindex.IANA.Encoding(name)
		if err != nil || charset == nil {
			return nil, errors.New("the character set is unknown")
		}
		return charset.NewDecoder().Reader(r), nil
	}
	open := []*element{{}}
	var text []byte
	for count := 0; ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return open[0].children, nil
		} else if err != nil {
			return nil, err
		}
		top := open[len(open)-1]
		switch token := token.(type) {
		case xml.StartElement:
			count++
			if len(open) > maxNesting || count > maxElements {
				return nil, fmt.Errorf("it is nested over %d deep, or has over %d elements", maxNesting, maxElements)
			}
			child := &element{name: token.Name.Local, attributes: token.Attr}
			top.children = append(top.children, child)
			open = append(open, child)
			text = text[:0]
		case xml.CharData:
			text = append(text, token...)
		case xml.EndElement:
			if len(top.children) == 0 {
				top.value = strings.Map(restoreControls, string(text))
			}
			open = open[:len(open)-1]
		case xml.Directive:
			return nil, errors.New("it has a DOCTYPE, which no export does")
		}
	}
}
