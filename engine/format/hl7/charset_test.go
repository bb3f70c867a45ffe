package hl7

import (
	"strings"
	"testing"
)

func withCharset(msh18, name string) string {
	return header + "||||||" + msh18 + "\rPID|1||7||" + name + "^Ann\r"
}

func TestCharsets(t *testing.T) {
	for _, c := range []struct{ msh18, channel, wire, text string }{
		{"UNICODE UTF-8", "", "Møller", "Møller"},
		{"8859/1", "", "M\xf8ller", "Møller"},
		{"8859/1", "UTF-8", "M\xf8ller", "Møller"},
		{"", "", "Møller", "Møller"},
		{"", "", "M\xf8ller", "Møller"},
		{"", "windows-1252", "\x8aimon", "Šimon"},
		{"8859/5", "", "\xb8\xd2", "Ив"},
		{"BIG-5", "", "\xa5\x7c", "四"},     // its second byte is the field separator
		{"", "Shift_JIS", "\x95\x5c", "表"}, // and this one's the escape character
		{"~ISO IR87", "", "\x1b$B;3K\\\x1b(B", "山本"},
	} {
		raw := withCharset(c.msh18, c.wire)
		m, err := Parse([]byte(raw), c.channel)
		must(t, err)
		wantAt(t, m, "PID.5.1", c.text)
		wantAt(t, m, "PID.5.2", "Ann")
		same, err := m.FromText(m.Text())
		must(t, err)
		equal(t, string(same.Bytes()), raw)
		must(t, m.Set("PID.5.2", c.text))
		equal(t, string(m.Bytes()), strings.Replace(raw, "Ann", c.wire, 1))
	}
}

func TestUntouchedBytesLeaveAsTheyCame(t *testing.T) {
	for _, msh18 := range []string{"", "ASCII", "NO SUCH SET"} {
		raw := withCharset(msh18, "M\xf8ller \x81\xff ø")
		want := strings.Replace(raw, "LAB", "NEW", 1)
		m := parse(t, raw)
		fromText, err := m.FromText(strings.Replace(m.Text(), "LAB", "NEW", 1))
		must(t, err)
		equal(t, string(fromText.Bytes()), want)
		must(t, m.Set("MSH.5", "NEW"))
		equal(t, string(m.Bytes()), want)
	}
}

func TestOutputFollowsItsOwnMSH18(t *testing.T) {
	latin, unicode := withCharset("8859/1", "M\xf8ller"), withCharset("UNICODE UTF-8", "Møller")
	m := parse(t, latin)
	must(t, m.Set("MSH.18", "UNICODE UTF-8"))
	equal(t, string(m.Bytes()), unicode)
	back, err := m.FromText(strings.Replace(m.Text(), "UNICODE UTF-8", "8859/1", 1))
	must(t, err)
	equal(t, string(back.Bytes()), latin)
	wantAt(t, back, "PID.5.1", "Møller")
}

func TestWhatCannotBeEncodedIsRefused(t *testing.T) {
	wantError(t, parse(t, withCharset("8859/1", "A")).Set("PID.5.1", "山"), "not in the character set ISO-8859-1")
	wantError(t, parse(t, withCharset("ASCII", "A")).Set("PID.5.1", "ø"), "ASCII")
	raw := withCharset("UNICODE UTF-8", "山")
	m := parse(t, raw)
	wantError(t, m.Set("MSH.18", "8859/1"), "not in the character set")
	equal(t, m.Text(), raw)
	_, err := m.FromText(withCharset("ASCII", "山"))
	wantError(t, err, "ASCII")
}

func TestCheckCharset(t *testing.T) {
	for name, c := range charsets {
		if c == nil {
			t.Errorf("%s has no encoding", name)
		}
	}
	must(t, checkCharset("latin1"))
	for _, name := range []string{"UTF-16", "IBM037", "klingon"} {
		wantError(t, checkCharset(name), "not supported")
	}
}
