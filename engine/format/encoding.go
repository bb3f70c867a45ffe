package format

import (
	"bytes"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
)

// BOM is the UTF-8 byte order mark.
const BOM = "\xef\xbb\xbf"

// The byte order marks of UTF-16.
const (
	littleEndianMark = "\xff\xfe"
	bigEndianMark    = "\xfe\xff"
)

// IsUTF16 reports whether text starts as UTF-16 does: with its byte order mark,
// or with two characters that each have one zero byte.
func IsUTF16(text []byte) bool {
	if hasUTF16Mark(text) {
		return true
	}
	if len(text) < 4 {
		return false
	}
	evenZero, oddZero := text[0] == 0, text[1] == 0
	return evenZero != oddZero && evenZero == (text[2] == 0) && oddZero == (text[3] == 0)
}

func hasUTF16Mark(text []byte) bool {
	return bytes.HasPrefix(text, []byte(littleEndianMark)) || bytes.HasPrefix(text, []byte(bigEndianMark))
}

// IsUTF16WithoutLineEnd reports whether text starts with a byte order mark of UTF-16, and does not end in a line end.
func IsUTF16WithoutLineEnd(text []byte) bool {
	end := string(text[max(len(text)-2, 0):])
	switch string(text[:min(len(text), 2)]) {
	case littleEndianMark:
		return end != "\r\x00" && end != "\n\x00"
	case bigEndianMark:
		return end != "\x00\r" && end != "\x00\n"
	}
	return false
}

// FindCharset returns the character set that IANA, or else HTML, knows by name. It is nil if neither does.
func FindCharset(name string) encoding.Encoding {
	charset, _ := ianaindex.IANA.Encoding(name)
	if charset == nil {
		charset, _ = htmlindex.Get(name)
	}
	return charset
}
