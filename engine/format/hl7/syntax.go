package hl7

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// unused stands for a delimiter that a message lacks. No segment holds a CR.
const unused = '\r'

// syntax is what a message's header says about how the rest is written.
type syntax struct {
	field, component, repetition, escape, subcomponent, truncation byte

	lineEnd string
}

func isDelimiter(c byte) bool {
	return '!' <= c && c <= '~' && !isDigit(c) && !isCapital(c&^0x20)
}

func isDigit(c byte) bool   { return '0' <= c && c <= '9' }
func isCapital(c byte) bool { return 'A' <= c && c <= 'Z' }

// readSyntax reads the header that body starts with. A delimiter that MSH-2 leaves
// out is data. Where MSH-2 doubles a character, or has a look-alike, the usual
// delimiter is taken if that is free.
func readSyntax(body []byte) (s syntax, header []byte) {
	header = body[:LineEnd(body)]
	switch rest := body[len(header):]; {
	case bytes.HasPrefix(rest, []byte("\r\n")):
		s.lineEnd = "\r\n"
	case bytes.HasPrefix(rest, []byte("\n")):
		s.lineEnd = "\n"
	default:
		s.lineEnd = "\r"
	}
	d := [6]byte{header[3]}
	declared := piece(header[4:], d[0], 0)
	for i, usual := range [...]byte{'^', '~', '\\', '&', unused} {
		c := byte(unused)
		if len(declared) > 0 {
			c = usual
			if isDelimiter(declared[0]) && bytes.IndexByte(d[:], declared[0]) < 0 {
				c = declared[0]
			}
			_, size := utf8.DecodeRune(declared)
			declared = declared[size:]
		}
		if bytes.IndexByte(d[:], c) >= 0 {
			c = unused
		}
		d[i+1] = c
	}
	s.field = d[0]
	s.component = d[1]
	s.repetition = d[2]
	s.escape = d[3]
	s.subcomponent = d[4]
	s.truncation = d[5]
	return s, header
}

// escapeLetters name the delimiters, in the order of delimiters().
const escapeLetters = "FSRETP"

func (s *syntax) delimiters() [6]byte {
	return [6]byte{s.field, s.component, s.repetition, s.escape, s.subcomponent, s.truncation}
}

// piece returns the nth part of text, counted from 0, or nil.
func piece(text []byte, separator byte, n int) []byte {
	start := 0
	if n > 0 {
		// Parts are short, so a plain loop beats a call for each.
		for i, c := range text {
			if c == separator {
				n--
				if n == 0 {
					start = i + 1
					break
				}
			}
		}
		if n > 0 {
			return nil
		}
	}
	text = text[start:]
	if end := bytes.IndexByte(text, separator); end >= 0 {
		return text[:end]
	}
	return text
}

// unescape decodes the escapes that stand for characters. Any other, and a lone
// escape character, stay as they are.
func (s *syntax) unescape(text []byte) []byte {
	if bytes.IndexByte(text, s.escape) < 0 {
		return text
	}
	out := make([]byte, 0, len(text))
	for {
		before, rest, _ := bytes.Cut(text, []byte{s.escape})
		name, after, closed := bytes.Cut(rest, []byte{s.escape})
		if !closed {
			return append(out, text...)
		}
		out = append(out, before...)
		if decoded, ok := s.appendEscaped(out, name); ok {
			out, text = decoded, after
		} else if s.spansParts(name) {
			out = append(out, s.escape)
			text = rest
		} else {
			out = append(out, text[len(before):len(text)-len(after)]...)
			text = after
		}
	}
}

func (s *syntax) spansParts(text []byte) bool {
	return bytes.IndexByte(text, s.component) >= 0 || bytes.IndexByte(text, s.repetition) >= 0 ||
		bytes.IndexByte(text, s.subcomponent) >= 0
}

// appendEscaped appends what the escape called name stands for, if it is known.
func (s *syntax) appendEscaped(out, name []byte) ([]byte, bool) {
	switch {
	case len(name) == 1:
		if i := strings.IndexByte(escapeLetters, name[0]); i >= 0 && s.delimiters()[i] != unused {
			return append(out, s.delimiters()[i]), true
		}
	case string(name) == ".br":
		return append(out, '\n'), true
	case len(name) > 1 && name[0] == 'X':
		decoded, err := hex.AppendDecode(out, name[1:])
		return decoded, err == nil
	}
	return out, false
}

var errNoEscape = errors.New("the value holds a delimiter or line end, and MSH-2 has no escape character")

// escaped returns value with its delimiters, line ends and MLLP bytes escaped.
func (s *syntax) escaped(value []byte) ([]byte, error) {
	var out []byte
	delimiters, done := s.delimiters(), 0
	var special [256]bool
	for _, c := range append(delimiters[:], '\r', '\n', StartBlock, EndBlock) {
		special[c] = true
	}
	for i, c := range value {
		if !special[c] {
			continue
		}
		if s.escape == unused {
			return nil, errNoEscape
		}
		out = append(append(out, value[done:i]...), s.escape)
		if c < ' ' {
			out = fmt.Appendf(out, "X%02X", c)
		} else {
			out = append(out, escapeLetters[bytes.IndexByte(delimiters[:], c)])
		}
		out = append(out, s.escape)
		done = i + 1
	}
	if out == nil {
		return value, nil
	}
	return append(out, value[done:]...), nil
}
