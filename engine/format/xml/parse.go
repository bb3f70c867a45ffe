package xml

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding"

	"ebb/engine/format"
)

// The limits of a document, besides limits.maxMessage.
const (
	MaxDepth = 256
	MaxNodes = 500_000 // elements, attributes and runs of text
)

var (
	errDepth     = fmt.Errorf("it nests deeper than the limit of %d levels", MaxDepth)
	errNodes     = fmt.Errorf("it has over %d elements, attributes and runs of text; send it in parts", MaxNodes)
	errCut       = errors.New("it is cut short")
	errEntity    = errors.New("it declares entities, which Ebb never expands; write their text in the document")
	errTwoRoots  = errors.New("a second document follows the first; send each on its own")
	errOutside   = errors.New("it has text outside its root element")
	errWrongEnd  = errors.New("an end tag does not match its start tag")
	errAttribute = errors.New("an element has the same attribute twice")
)

var declaration = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\x{feff}?\s*<\?xml\s[^>]*?encoding\s*=\s*["']([^"'>]*)`)
})

// declaredName returns where text names its encoding, or 0 and 0.
func declaredName(text []byte) (start, end int) {
	const longest = 256
	found := declaration().FindSubmatchIndex(text[:min(len(text), longest)])
	if found == nil {
		return 0, 0
	}
	return found[2], found[3]
}

func declaredAsUTF8(text []byte) []byte {
	start, end := declaredName(text)
	if end == 0 {
		return text
	}
	return slices.Concat(text[:start], []byte("UTF-8"), text[end:])
}

// declaredCharset returns nil for UTF-8. A declaration that can be read as ASCII is not in UTF-16, whatever it says.
func declaredCharset(text []byte) (encoding.Encoding, error) {
	start, end := declaredName(text)
	name := strings.ToUpper(string(text[start:end]))
	if name == "" || strings.HasPrefix(name, "UTF") || bytes.HasPrefix(text, []byte(format.BOM)) {
		return nil, nil
	}
	if charset := format.FindCharset(name); charset != nil && charset != encoding.Replacement {
		return charset, nil
	}
	return nil, errors.New("the XML declares an encoding that is not supported; save or send it as UTF-8")
}

func decode(body []byte) (text []byte, charset encoding.Encoding, err error) {
	if format.IsUTF16(body) {
		return nil, nil, errors.New("the XML is UTF-16 with no byte order mark; save or send it as UTF-8")
	}
	charset, err = declaredCharset(body)
	if err != nil {
		return nil, nil, err
	}
	text, valid := body, utf8.Valid(body)
	if charset != nil {
		text, _ = charset.NewDecoder().Bytes(body) // decoders replace what they cannot read, and do not fail
		valid = !bytes.Contains(text, []byte("\uFFFD"))
	}
	if !valid {
		return nil, nil, errors.New(`the XML is not in the encoding that it declares, which is UTF-8 unless it starts like ` +
			`<?xml version="1.0" encoding="ISO-8859-1"?>`)
	}
	return text, charset, nil
}

// encode writes what the charset lacks as character references.
func encode(text []byte, charset encoding.Encoding) []byte {
	if charset == nil {
		return text
	}
	encoded, _ := encoding.HTMLEscapeUnsupported(charset.NewEncoder()).Bytes(text) // which cannot then fail
	return encoded
}

func parse(body []byte, namespaces map[string]string) (*Node, error) {
	text, charset, err := decode(body)
	if err != nil {
		return nil, err
	}
	return parseDecoded(text, &document{body: body, charset: charset, namespaces: namespaces})
}

// parser builds a tree in which each node keeps the text that it was written as.
type parser struct {
	open         *Node
	depth, nodes int
	hasRoot      bool
}

func parseDecoded(text []byte, d *document) (*Node, error) {
	root := &Node{kind: documentNode, document: d}
	p := parser{open: root}
	decoder := xml.NewDecoder(bytes.NewReader(text))
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	for {
		start := decoder.InputOffset()
		err := checkTag(text[start:], MaxNodes-p.nodes)
		var token xml.Token
		if err == nil {
			token, err = decoder.RawToken()
		}
		switch {
		case errors.Is(err, io.EOF) && p.hasRoot && p.open == root:
			return root, nil
		case errors.Is(err, io.EOF):
			err = errCut
		case err == nil:
			err = p.add(token, text[start:decoder.InputOffset()])
		}
		if err != nil {
			line, column := decoder.InputPos()
			return nil, fmt.Errorf("not valid XML at line %d, column %d: %w", line, column, withoutContent(err))
		}
	}
}

// checkTag refuses a tag with too many attributes before the decoder has built them all.
func checkTag(text []byte, most int) error {
	if len(text) < 2 || text[0] != '<' || text[1] == '!' {
		return nil
	}
	tag, _, _ := bytes.Cut(text[1:], []byte("<"))
	count := func(text string) int { return bytes.Count(tag, []byte(text)) }
	if len(tag) > most && count("=") > most && count(`"`)+count("'") > 2*most {
		return errNodes
	}
	return nil
}

// withoutContent rewords the decoder's errors, which quote the document.
func withoutContent(err error) error {
	syntax, ok := errors.AsType[*xml.SyntaxError](err)
	switch {
	case !ok && strings.HasPrefix(err.Error(), "xml: "):
		return errors.New("its declaration is not that of XML 1.0")
	case !ok:
		return err
	case strings.Contains(syntax.Msg, "EOF"):
		return errCut
	case strings.Contains(syntax.Msg, "entity"):
		return errors.New("an & starts no reference that XML has; write & as &amp;, and others by number, like &#160;")
	case strings.Contains(syntax.Msg, "character code"):
		return errCharacter
	}
	return errors.New("a tag is malformed; write < in text as &lt;, and quote each attribute's value")
}

func (p *parser) add(token xml.Token, written []byte) error {
	n := &Node{kind: otherNode, start: written}
	switch token := token.(type) {
	case xml.StartElement:
		return p.openElement(token, written)
	case xml.EndElement:
		if p.open.kind != elementNode || p.open.name != token.Name {
			return errWrongEnd
		}
		p.open.end, p.open = written, p.open.parent
		p.depth--
		return nil
	case xml.CharData:
		if p.depth > 0 {
			return p.addText(token, written)
		}
		if len(bytes.Trim(written, " \t\r\n\x00\x1a"+format.BOM)) > 0 {
			return errOutside
		}
	case xml.Comment:
		n.kind, n.text = commentNode, string(token)
	case xml.Directive:
		if bytes.Contains(token, []byte("ENTITY")) {
			return errEntity
		}
	}
	p.open.add(n)
	return p.count(1)
}

// addText joins text to the text before it, since XPath sees CDATA as no node of its own.
func (p *parser) addText(text, written []byte) error {
	if last := p.open.last; last != nil && last.kind == textNode {
		last.start = last.start[:len(last.start)+len(written)]
		last.more = append(last.more, text...)
		return nil
	}
	p.open.add(&Node{kind: textNode, start: written, text: string(text)})
	return p.count(1)
}

func (p *parser) openElement(token xml.StartElement, written []byte) error {
	if p.depth == 0 && p.hasRoot {
		return errTwoRoots
	}
	if hasRepeat(token.Attr) {
		return errAttribute
	}
	p.depth++
	if p.depth > MaxDepth {
		return errDepth
	}
	n := &Node{kind: elementNode, name: token.Name, attributes: token.Attr, start: written}
	p.open.add(n)
	p.open, p.hasRoot = n, true
	return p.count(1 + len(token.Attr))
}

func hasRepeat(attributes []xml.Attr) bool {
	if len(attributes) < 2 {
		return false
	}
	seen := make(map[xml.Name]bool)
	for _, attribute := range attributes {
		seen[attribute.Name] = true
	}
	return len(seen) < len(attributes)
}

func (p *parser) count(nodes int) error {
	p.nodes += nodes
	if p.nodes > MaxNodes {
		return errNodes
	}
	return nil
}
