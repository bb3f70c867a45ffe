package mirth

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
)

// Charset finds a character set by the name that Java has for it. UTF-8 is nil.
func Charset(name string) (encoding.Encoding, error) {
	if name == "" || strings.EqualFold(name, "UTF-8") {
		return nil, nil
	}
	charset, err := ianaindex.IANA.Encoding(name)
	if err != nil || charset == nil {
		return nil, fmt.Errorf("there is no character set %q", name)
	}
	return charset, nil
}

func (m *module) received(charsetName string) string {
	charset, err := Charset(charsetName)
	m.check(err)
	body := m.host.Body()
	if charset != nil {
		body, err = charset.NewDecoder().Bytes(body)
		m.check(err)
	}
	if !utf8.Valid(body) {
		panic(m.vm.NewTypeError(`the message is not UTF-8: give channel() its character set, as in charset: "windows-1252"`))
	}
	return string(body)
}

func (m *module) encode(text, charsetName string) []byte {
	charset, err := Charset(charsetName)
	m.check(err)
	if charset == nil {
		return []byte(text)
	}
	body, err := charset.NewEncoder().Bytes([]byte(text))
	if err != nil {
		panic(m.vm.NewTypeError("the output has a character that %s lacks", charsetName))
	}
	return body
}
