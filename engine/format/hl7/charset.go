package hl7

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/ianaindex"

	"ebb/engine/format"
)

// charset is a message's character set. In memory a message has "held" bytes, which are those on the wire unless
// the set is multibyte: see mask.
type charset struct {
	name     string
	encoding encoding.Encoding // nil for UTF-8
	// multibyte is set where a character's later bytes can equal a delimiter, and stateful where shift sequences
	// change what the bytes after them mean.
	multibyte, stateful bool
	// asciiOnly is set where MSH-18 says ASCII or is unknown: what is there is
	// read as if it said nothing, but only ASCII may be added.
	asciiOnly bool
}

var (
	utf8Charset = &charset{name: "UTF-8"}
	// Every byte is one character of ISO 8859-1 and back, so nothing is lost
	// when text in an unnamed character set passes through it.
	byteCharset = &charset{
		name:     "8859/1 (assumed, as neither MSH-18 nor the channel's charset names one)",
		encoding: charmap.ISO8859_1,
	}
	asciiCharset = &charset{name: "ASCII", asciiOnly: true}
)

// charsets has the names of HL7 table 0211 and common spellings. Any other is
// looked up as an IANA name.
var charsets = func() map[string]*charset {
	known := map[string]*charset{}
	for _, name := range []string{"UNICODE UTF-8", "UNICODE", "UTF-8", "UTF8", "ISO IR192"} {
		known[name] = utf8Charset
	}
	for _, name := range []string{"ASCII", "US-ASCII", "ISO IR6"} {
		known[name] = asciiCharset
	}
	for name, iana := range map[string]string{
		"ISO IR100": "ISO-8859-1", "CP1250": "windows-1250", "CP1251": "windows-1251", "CP1252": "windows-1252",
		"ISO IR14": "ISO-2022-JP", "ISO IR87": "ISO-2022-JP", "ISO IR159": "ISO-2022-JP",
		"GB 18030-2000": "GB18030", "KS X 1001": "EUC-KR", "BIG-5": "Big5",
	} {
		known[name] = ianaCharset(iana)
	}
	for part := range strings.FieldsSeq("1 2 3 4 5 6 7 8 9 15") {
		known["8859/"+part] = ianaCharset("ISO-8859-" + part)
	}
	return known
}()

// ianaCharset returns nil unless name is known and writes delimiters as ASCII does.
func ianaCharset(name string) *charset {
	enc, err := ianaindex.IANA.Encoding(name)
	if err != nil || enc == nil {
		return nil
	}
	const probe = "MSH|^~\\&\r"
	if encoded, err := enc.NewEncoder().String(probe); err != nil || encoded != probe {
		return nil
	}
	_, narrow := enc.(*charmap.Charmap)
	name, _ = ianaindex.MIME.Name(enc)
	return &charset{name: name, encoding: enc, multibyte: !narrow, stateful: strings.HasPrefix(name, "ISO-2022")}
}

func findCharset(name string) *charset {
	if c := charsets[strings.ToUpper(strings.TrimSpace(name))]; c != nil {
		return c
	}
	return ianaCharset(name)
}

func namedCharset(name string) (*charset, error) {
	if c := findCharset(name); c != nil {
		return c, nil
	}
	return nil, fmt.Errorf("charset %.40q is not supported; use a name such as UTF-8, 8859/1 or windows-1252", name)
}

// checkCharset returns an error unless name can be a channel's charset.
func checkCharset(name string) error {
	if name == "" {
		return nil
	}
	_, err := namedCharset(name)
	return err
}

// declared returns the character set that header's MSH-18 names: nil if it is
// empty, and ASCII if it is unknown. Of several, it takes the first that says
// more than ASCII.
func (s *syntax) declared(header []byte) *charset { return s.charsetNamed(piece(header, s.field, 17)) }

func (s *syntax) charsetNamed(names []byte) *charset {
	if len(names) == 0 || string(names) == `""` {
		return nil
	}
	if c := charsets[string(names)]; c != nil {
		return c
	}
	const most = 4 // each unknown name costs a look-up
	for n := range most {
		if c := findCharset(string(piece(names, s.repetition, n))); c != nil && c != asciiCharset {
			return c
		}
	}
	return asciiCharset
}

// resolve returns the character set of m's body, were it to declare the one given.
func (m *Message) resolve(declared *charset) charset {
	if declared != nil && declared != asciiCharset {
		return *declared
	}
	c := *utf8Charset
	if m.fallback != nil && m.fallback != asciiCharset {
		c = *m.fallback
	} else if !utf8.Valid(m.body) {
		c = *byteCharset
	}
	c.asciiOnly = declared == asciiCharset || m.fallback == asciiCharset
	return c
}

// charsetAfter returns the character set that m's text has under a new header.
func (m *Message) charsetAfter(s syntax, header []byte) charset {
	if bytes.Equal(piece(header, s.field, 17), m.headerField(18)) {
		return m.charset
	}
	return m.resolve(s.declared(header))
}

// setHeader replaces the MSH segment, and encodes every segment anew if that
// changes the character set.
func (m *Message) setHeader(header []byte) error {
	if to := m.charsetAfter(m.syntax, header); to != m.charset {
		all := m.named("")
		texts := make([][]byte, len(all))
		for i, s := range all {
			text := s.text
			if i == 0 {
				text = header
			}
			decoded := m.charset.text(text)
			if err := m.checkDecoded(decoded); err != nil {
				return err
			}
			held, err := to.hold([]byte(decoded))
			if err != nil {
				return err
			}
			texts[i] = held
		}
		for i, s := range all {
			s.setText(texts[i])
		}
		header, m.charset = texts[0], to
		m.body = m.join()
		m.lead = bytes.TrimPrefix(m.lead, []byte(format.BOM)) // it would now contradict MSH-18
	}
	m.header, m.list.first.text = header, header
	return nil
}

func (c *charset) is(other *charset) bool { return other != nil && other.name == c.name }

// text decodes bytes as they are held.
func (c *charset) text(held []byte) string {
	switch {
	case isASCII(held):
		return string(held)
	case c.encoding == nil:
		return strings.ToValidUTF8(string(held), "\uFFFD")
	}
	return string(c.decode(c.toWire(held)))
}

func (c *charset) decode(wire []byte) []byte {
	text, _ := c.encoding.NewDecoder().Bytes(wire) // decoders replace what they cannot read, and do not fail
	return text
}

// hold turns UTF-8 text into bytes as they are held, if c can express it.
func (c *charset) hold(text []byte) ([]byte, error) {
	switch {
	case c.stateful && bytes.IndexByte(text, shiftByte) >= 0:
		return nil, errCannotEncode(c.name)
	case isASCII(text):
		return text, nil
	case c.asciiOnly:
		return nil, errCannotEncode("ASCII, the only one that is safe under this MSH-18")
	case c.encoding == nil:
		return text, nil
	}
	wire, err := c.encoding.NewEncoder().Bytes(text)
	if err != nil {
		return nil, errCannotEncode(c.name)
	}
	return c.mask(wire), nil
}

func errCannotEncode(name string) error {
	return fmt.Errorf("a character is not in the character set %s; set MSH.18 to UNICODE UTF-8 first", name)
}

func isASCII(text []byte) bool {
	for _, c := range text {
		if c >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
