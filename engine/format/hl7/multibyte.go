package hl7

import (
	"bytes"
	"unicode/utf8"
)

// In a multibyte character set, a byte of a character or of a shift sequence can equal a delimiter. Such a message
// is held masked: each of those bytes becomes maskByte and then itself with its high bit set. Any ASCII byte that
// remains stands for itself, so the message splits as any other does, and unmasking gives back every byte.
const (
	maskByte    = 0xff
	literalMask = 0x01 // follows maskByte to stand for that byte itself
	shiftByte   = 0x1b // opens a shift sequence of ISO 2022
)

func (c *charset) mask(wire []byte) []byte {
	if !c.multibyte || isUnshiftedASCII(wire) {
		return wire
	}
	held := make([]byte, 0, len(wire)+len(wire)/4)
	decoder := c.encoding.NewDecoder()
	var decoded [32]byte
	for len(wire) > 0 {
		line := wire[:LineEnd(wire)]
		wire = wire[len(line):]
		for len(line) > 0 {
			if !c.stateful && line[0] < utf8.RuneSelf {
				held = append(held, line[0])
				line = line[1:]
				continue
			}
			// The decoder is offered one more byte at a time, so that it shows where each character ends.
			written, read := 0, 0
			for size := 1; read == 0 && size <= len(line); size++ {
				written, read, _ = decoder.Transform(decoded[:], line[:size], size == len(line))
			}
			read = max(read, 1)
			held = appendMasked(held, line[:read], decoded[:written])
			line = line[read:]
		}
		decoder.Reset() // no shift outlasts its segment
		if len(wire) > 0 {
			held = append(held, wire[0])
			wire = wire[1:]
		}
	}
	return held
}

// appendMasked adds bytes that were decoded together. Those at the end that decoded as themselves stay as they are.
func appendMasked(held, wire, decoded []byte) []byte {
	plain := 0
	for plain < min(len(wire), len(decoded)) {
		b := wire[len(wire)-1-plain]
		if b >= utf8.RuneSelf || b != decoded[len(decoded)-1-plain] {
			break
		}
		plain++
	}
	for _, b := range wire[:len(wire)-plain] {
		switch {
		case b == maskByte:
			held = append(held, maskByte, literalMask)
		case b < utf8.RuneSelf:
			held = append(held, maskByte, b|0x80)
		default:
			held = append(held, b)
		}
	}
	return append(held, wire[len(wire)-plain:]...)
}

// toWire turns bytes as they are held into bytes as they are sent.
func (c *charset) toWire(held []byte) []byte {
	if !c.multibyte || bytes.IndexByte(held, maskByte) < 0 {
		return held
	}
	wire := make([]byte, 0, len(held))
	for i := 0; i < len(held); i++ {
		b := held[i]
		if b == maskByte && i+1 < len(held) {
			i++
			if held[i] != literalMask {
				b = held[i] &^ 0x80
			}
		}
		wire = append(wire, b)
	}
	return wire
}

func isUnshiftedASCII(text []byte) bool { return isASCII(text) && bytes.IndexByte(text, shiftByte) < 0 }

// declaredOnWire is declared for a header that is not masked yet. A character in it may hide a field separator, which
// moves MSH-18 to the right, so each later field is tried: the right one is MSH-18 when read in the set that it names.
func (m *Message) declaredOnWire() *charset {
	plain := m.declared(m.header)
	if isUnshiftedASCII(m.header) {
		return plain
	}
	const most = 64 // each field that is tried costs a look-up
	for n := 17; n < 17+most; n++ {
		c := m.charsetNamed(piece(m.header, m.field, n))
		if c != nil && c.multibyte && c.is(m.declared(c.mask(m.header))) {
			return c
		}
	}
	namesNone := plain == nil || plain == asciiCharset
	if namesNone && m.fallback != nil {
		return m.declared(m.fallback.mask(m.header))
	}
	return plain
}
