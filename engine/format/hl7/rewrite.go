package hl7

import (
	"bytes"
	"errors"
	"hash/maphash"
	"slices"
	"strings"
)

// This file keeps what a script did not change. Reading a value loses how it was written: which escape stood for a
// line end, whether a ^ was a delimiter, which of two codes stood for a character. Writing restores that.

// readSet remembers the values with delimiters or escapes that a script has read from a message or its clones.
type readSet struct{ hashes map[uint64]bool }

var readSeed = maphash.MakeSeed()

func (m *Message) noteRead(held []byte) {
	if m.reads == nil || (!m.spansParts(held) && bytes.IndexByte(held, m.escape) < 0) {
		return
	}
	if m.reads.hashes == nil {
		m.reads.hashes = map[uint64]bool{}
	}
	m.reads.hashes[maphash.Bytes(readSeed, held)] = true
}

func (m *Message) wasRead(held []byte) bool {
	return m.reads != nil && len(m.reads.hashes) > 0 && m.reads.hashes[maphash.Bytes(readSeed, held)]
}

// encodeValue returns the bytes that stand for value at p, where old is now.
func (m *Message) encodeValue(old []byte, p Path, value string) ([]byte, error) {
	visible := old
	if p.Component > 0 {
		visible = piece(old, m.subcomponent, 0)
	}
	wasRead := m.wasRead(old)
	if (wasRead || !m.spansParts(old)) && m.value(visible) == value {
		return old, nil
	}
	if wasRead {
		return m.encodeEdit(visible, value)
	}
	return m.encodeText(value)
}

func (m *Message) encodeText(text string) ([]byte, error) {
	held, err := m.hold(text)
	if err != nil {
		return nil, err
	}
	return m.escaped(held)
}

// token is a delimiter, an escape, or a run of text between them.
type token struct {
	held    []byte
	text    string
	special bool
}

func (m *Message) tokens(held []byte) []token {
	var tokens []token
	specials := string([]byte{m.component, m.repetition, m.subcomponent, m.escape})
	for len(held) > 0 {
		n := bytes.IndexAny(held, specials)
		special := n == 0
		switch {
		case n < 0:
			n = len(held)
		case special:
			n = 1
			name, _, closed := bytes.Cut(held[1:], []byte{m.escape})
			if held[0] == m.escape && closed && !m.spansParts(name) {
				n = len(name) + 2
			}
		}
		tokens = append(tokens, token{held[:n], m.value(held[:n]), special})
		held = held[n:]
	}
	return tokens
}

// encodeEdit encodes a value that a script made from old. What is the same at either end keeps its bytes.
func (m *Message) encodeEdit(old []byte, value string) ([]byte, error) {
	if err := m.checkDecoded(value); err != nil {
		return nil, err
	}
	all := m.tokens(old)
	tokens := all
	start, end := 0, len(old)
	for len(tokens) > 0 && strings.HasPrefix(value, tokens[0].text) {
		value = value[len(tokens[0].text):]
		start += len(tokens[0].held)
		tokens = tokens[1:]
	}
	for len(tokens) > 0 && strings.HasSuffix(value, tokens[len(tokens)-1].text) {
		last := tokens[len(tokens)-1]
		value = value[:len(value)-len(last.text)]
		end -= len(last.held)
		tokens = tokens[:len(tokens)-1]
	}
	middle, err := m.encodeWith(m.spellings(all, tokens, value), value)
	return slices.Concat(old[:start], middle, old[end:]), err
}

// spellings lists, for each delimiter or escape in a value, the bytes that stood for it at each of its places.
// Delimiters count only if the changed part of the value has as many as before, so one that came with new text
// never splits the field.
func (m *Message) spellings(all, changed []token, value string) map[string][][]byte {
	spellings := map[string][][]byte{}
	for _, t := range changed {
		if t.special {
			spellings[t.text] = append(spellings[t.text], t.held)
		}
	}
	for _, t := range all {
		if t.special && len(t.held) > 1 && spellings[t.text] == nil {
			spellings[t.text] = [][]byte{t.held}
		}
	}
	for _, delimiter := range []byte{m.component, m.repetition, m.subcomponent} {
		if text := string(delimiter); strings.Count(value, text) != len(spellings[text]) {
			delete(spellings, text)
		}
	}
	delete(spellings, string(m.escape)) // a lone one could pair with a new one
	return spellings
}

func (m *Message) encodeWith(spellings map[string][][]byte, value string) ([]byte, error) {
	var out []byte
	done := 0
	for i := 0; i < len(value); i++ {
		text := value[i : i+1]
		if value[i] == m.escape {
			text = value[i : i+2+strings.IndexByte(value[i+1:], m.escape)]
		}
		held, known := nextSpelling(spellings, text)
		if !known {
			continue
		}
		plain, err := m.encodeText(value[done:i])
		if err != nil {
			return nil, err
		}
		out = append(append(out, plain...), held...)
		done = i + len(text)
		i = done - 1
	}
	plain, err := m.encodeText(value[done:])
	return append(out, plain...), err
}

// nextSpelling returns the spellings of text in order, and then repeats the last.
func nextSpelling(spellings map[string][][]byte, text string) (held []byte, known bool) {
	list := spellings[text]
	if len(list) == 0 {
		return nil, false
	}
	if len(list) > 1 {
		spellings[text] = list[1:]
	}
	return list[0], true
}

// holdLike is hold for a whole message made from the text of m, in the same character set. Each part between
// delimiters that m also has keeps m's bytes, which encoding it again might not give.
func (m *Message) holdLike(text string) ([]byte, error) {
	delimiters := m.delimiters()
	ends := string(delimiters[:]) + "\r\n"
	spellings := map[string][][]byte{}
	for held := m.join(); len(held) > 0; {
		part := held[:indexOrEnd(bytes.IndexAny(held, ends), len(held))]
		if !isASCII(part) {
			decoded := m.charset.text(part)
			spellings[decoded] = append(spellings[decoded], part)
		}
		held = held[min(len(part)+1, len(held)):]
	}
	for decoded, list := range spellings {
		differs := func(held []byte) bool { return !bytes.Equal(held, list[0]) }
		if strings.Contains(decoded, replacement) && slices.ContainsFunc(list, differs) {
			delete(spellings, decoded) // two different values read alike
		}
	}
	var out []byte
	for text != "" {
		n := indexOrEnd(strings.IndexAny(text, ends), len(text))
		held, known := nextSpelling(spellings, text[:n])
		if !known {
			var err error
			held, err = m.hold(text[:n])
			if err != nil {
				return nil, err
			}
		}
		next := min(n+1, len(text))
		out = append(append(out, held...), text[n:next]...)
		text = text[next:]
	}
	return out, nil
}

func indexOrEnd(index, end int) int {
	if index < 0 {
		return end
	}
	return index
}

// replacement is what a byte reads as when it is not in the message's character set.
const replacement = "\uFFFD"

// hold turns text into bytes as m holds them.
func (m *Message) hold(text string) ([]byte, error) {
	if err := m.checkDecoded(text); err != nil {
		return nil, err
	}
	return m.charset.hold([]byte(text))
}

// checkDecoded refuses text that has lost bytes of m in being read.
func (m *Message) checkDecoded(text string) error {
	if !strings.Contains(text, replacement) {
		return nil
	}
	return m.Undecodable()
}

// Undecodable implements format.Lossy.
func (m *Message) Undecodable() error {
	genuine, _ := m.charset.hold([]byte(replacement))
	read := strings.Count(m.value(m.body), replacement)
	if read == 0 || (len(genuine) > 0 && read == bytes.Count(m.body, genuine)) {
		return nil
	}
	return errors.New("the message has bytes that are not " + m.charset.name + ", and the text that was read has lost them; " +
		"have the sender name the right character set in MSH-18")
}
