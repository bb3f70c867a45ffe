package cli

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"ebb/eventlog/audit"
)

// plain keeps users' text on one line, and from acting on a terminal: control
// characters, direction overrides and bytes that are not UTF-8 become escapes.
func plain(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			quoted := strconv.Quote(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

// plainJSON escapes the characters that plain does in a JSON encoder's output, which comes a whole value at a time.
// The encoder itself escapes only the control characters below a space.
type plainJSON struct{ io.Writer }

func (w plainJSON) Write(encoded []byte) (int, error) {
	out := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if r == '\n' || unicode.IsGraphic(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	_, err := w.Writer.Write(out)
	return len(encoded), err
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// writeBlock prints text of many lines, such as a message with a segment on each.
func writeBlock(w io.Writer, indent, text string) {
	for line := range strings.Lines(lineEnds.Replace(text)) {
		fmt.Fprintln(w, indent+plain(strings.TrimSuffix(line, "\n")))
	}
}

// A table lines up its columns. Each cell is plain text, and "-" when empty.
type table struct{ w *tabwriter.Writer }

func newTable(w io.Writer, header ...string) table {
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(header) > 0 {
		t.row(header...)
	}
	return t
}

func (t table) row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = cmp.Or(plain(cell), "-")
	}
	fmt.Fprintln(t.w, strings.Join(shown, "\t"))
}

// fact adds a labelled row, unless there is nothing to say.
func (t table) fact(label, value string) {
	if value != "" {
		t.row(label+":", value)
	}
}

func (t table) end() { _ = t.w.Flush() } // the writer beneath keeps the error

type integer interface {
	~int | ~int64 | ~uint32 | ~uint64
}

func number[N integer](n N) string { return fmt.Sprint(n) }

// nonzero leaves a cell empty for a count or an id of 0.
func nonzero[N integer](n N) string {
	if n == 0 {
		return ""
	}
	return number(n)
}

// count gives "1 message" or "2 messages".
func count[N integer](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	if stem, ok := strings.CutSuffix(noun, "ry"); ok {
		noun = stem + "rie"
	}
	return number(n) + " " + noun + "s"
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(audit.TimeFormat)
}

// when gives text if the condition holds, for a cell or a clause that is often absent.
func when(condition bool, text string) string { return either(condition, text, "") }

func either(condition bool, ifTrue, ifFalse string) string {
	if condition {
		return ifTrue
	}
	return ifFalse
}

// shellWord quotes s, where it needs it, for a command that the user will paste.
func shellWord(s string) string {
	safe := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("./_-", r) }
	if strings.TrimFunc(s, safe) == "" {
		return s
	}
	return "'" + strings.ReplaceAll(plain(s), "'", `'\''`) + "'"
}

// ranges gives ids as "1-500,502".
func ranges(ids []uint64) string { return audit.RangesOf(ids...).String() }

func size(bytes int64) string {
	value, unit := float64(bytes), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if value >= 1024 {
			value, unit = value/1024, larger
		}
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + " " + unit
}
