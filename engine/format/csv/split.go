package csv

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"ebb/engine/format"
)

// maxColumns is as many as a spreadsheet has.
const maxColumns = 16_384

// Scan emits each row under its header. It reads the input through first: a wrong setting or a stray quote spoils
// every row after it, and a file that is refused whole can be sent again without repeating any.
func (c codec) Scan(s *format.Scanner) {
	file := splitter{codec: c, from: c.delimiter}
	if err := file.begin(s); err != nil {
		s.RefuseRest(err)
		return
	}
	s.Preview(func(preview *format.Scanner) { file.scan(preview, false) })
	if !s.Stopped() {
		file.scan(s, true)
	}
}

// splitter is what is known about a file from its start.
type splitter struct {
	codec
	from      rune // the file's delimiter
	decoded   bool // it is being decoded from the channel's charset
	endsInCR  bool // its lines end in CR alone, as older spreadsheets on a Mac write them
	spaced    bool // a blank follows each delimiter, as people type it
	linesRead int
}

// begin works out how the file is written, and moves past what is not part of its table.
func (f *splitter) begin(s *format.Scanner) error {
	start := s.Peek(4)
	switch {
	case s.DecodeUTF16():
	case bytes.HasPrefix(start, []byte(format.BOM)):
		s.Skip(len(format.BOM))
	case format.IsUTF16(start):
		return errors.New("the file is UTF-16 with no byte order mark; save it as CSV UTF-8")
	case bytes.HasPrefix(start, []byte("PK\x03\x04")), bytes.HasPrefix(start, []byte("\xd0\xcf\x11\xe0")):
		return errors.New("the file is a workbook, not CSV; save it as CSV UTF-8")
	case f.charset != nil:
		s.Decode(f.charset, f.charsetName)
		f.decoded = true
	}

	const enough = 32 << 10
	text := s.Peek(enough)
	text = text[:min(len(text), enough)]
	first, rest := firstLine(text)
	f.endsInCR = len(text)-len(rest) == len(first)+1 && text[len(first)] == '\r'
	named, hasSepLine := strings.CutPrefix(strings.Trim(string(first), `"`), "sep=")
	if hasSepLine && named != "" && checkDelimiter(named) == nil {
		f.from, f.linesRead = delimiterNamed(named), 1
		s.Skip(len(text) - len(rest))
		return nil
	}
	header, _ := firstLine(bytes.TrimLeft(text, " \r\n"))
	if likely := likelyDelimiter(header, f.from); likely != f.from {
		return fmt.Errorf("the header's cells are separated by %q, not %q; set `delimiter: %[1]q`",
			string(likely), string(f.from))
	}
	delimiters := bytes.Count(header, []byte(string(f.from)))
	f.spaced = f.from > ' ' && delimiters > 0 && bytes.Count(header, []byte(string(f.from)+" ")) == delimiters
	return nil
}

func firstLine(text []byte) (line, rest []byte) {
	quoted := false
	for i, c := range text {
		quoted = quoted != (c == '"')
		if !quoted && (c == '\r' || c == '\n') {
			return text[:i], bytes.TrimPrefix(bytes.TrimPrefix(text[i:], []byte("\r")), []byte("\n"))
		}
	}
	return text, nil
}

// rowInput gives a csv.Reader no more than one row may need, since a quote that is never closed has no end.
type rowInput struct {
	scanner  *format.Scanner
	endsInCR bool
	size     int64 // since the last row
}

var errLongRow = errors.New("a row is over limits.maxMessage, or a double quote is never closed")

func (in *rowInput) Read(p []byte) (int, error) {
	const readAhead = 8 << 10
	if in.size-readAhead > in.scanner.Limit() {
		return 0, errLongRow
	}
	n := copy(p, in.scanner.Peek(1))
	if n == 0 {
		return 0, io.EOF // the scanner reports a failed read itself
	}
	in.scanner.Skip(n)
	in.size += int64(n)
	for i := 0; in.endsInCR && i < n; i++ {
		if p[i] == '\r' {
			p[i] = '\n'
		}
	}
	return n, nil
}

// pass is one reading of a file.
type pass struct {
	splitter
	scanner *format.Scanner
	reader  *csv.Reader
	line    int // of the row that was read last

	columns []string // as the file has them; "" for one with no name
	header  []byte   // the line that each message starts with
	names   int      // how many columns have a name
	rows    int
	// A file whose cells outside ASCII were all valid UTF-8 before they were decoded has the wrong charset.
	likeUTF8   bool // such cells have been met, and all were valid UTF-8
	unlikeUTF8 bool // one of them was not
}

func (f splitter) scan(s *format.Scanner, emit bool) {
	in := &rowInput{scanner: s, endsInCR: f.endsInCR}
	p := pass{splitter: f, scanner: s, reader: newReader(in, f.from)}
	p.reader.ReuseRecord, p.reader.TrimLeadingSpace = true, f.spaced
	for !s.Stopped() {
		in.size = 0
		err := p.next(emit)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			s.RefuseRest(fmt.Errorf("line %d: %w", p.line+f.linesRead, err))
		}
	}
	if p.likeUTF8 && !p.unlikeUTF8 {
		s.RefuseRest(fmt.Errorf("the file is UTF-8, not %s; remove `charset`", f.charsetName))
	}
}

func (p *pass) next(emit bool) error {
	cells, err := p.read()
	if err != nil {
		return err
	}
	if err := p.checkText(cells); err != nil {
		return err
	}
	switch {
	case !slices.ContainsFunc(cells, isFilled):
		return nil
	case p.columns == nil:
		return p.readHeader(cells)
	case p.repeatsHeader(cells):
		return nil
	}
	p.rows++
	cells, err = p.namedCells(cells)
	if err == nil && emit {
		p.emit(cells)
	}
	return err
}

func (p *pass) read() ([]string, error) {
	cells, err := p.reader.Read()
	if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
		p.line = syntax.StartLine
		if errors.Is(err, csv.ErrBareQuote) {
			return nil, errors.New(`a cell has a double quote but does not start with one; ` +
				`write 5" as "5""", with no blank before it`)
		}
		return nil, errors.New("a quoted cell is cut short, or has a double quote that is not doubled")
	}
	if len(cells) > 0 {
		p.line, _ = p.reader.FieldPos(0)
	}
	return cells, err
}

func isFilled(cell string) bool { return strings.Trim(cell, " \t\x00\x1a") != "" }

func (p *pass) checkText(cells []string) error {
	for _, cell := range cells {
		switch {
		case !utf8.ValidString(cell):
			return errors.New("the file is not UTF-8; set its `charset`, such as windows-1252, or save it as CSV UTF-8")
		case !p.scanner.Decodes():
		case strings.Contains(cell, "\uFFFD") && p.decoded:
			return fmt.Errorf("the file is not %s; mend `charset`", p.charsetName)
		case strings.Contains(cell, "\uFFFD"):
			return errors.New("the file is cut short, or has bytes that are not UTF-16")
		case p.decoded && !p.unlikeUTF8 && len(cell) != utf8.RuneCountInString(cell):
			original, _ := p.charset.NewEncoder().String(cell)
			p.likeUTF8 = utf8.ValidString(original) && len(original) != utf8.RuneCountInString(original)
			p.unlikeUTF8 = !p.likeUTF8
		}
	}
	return nil
}

func columnName(cell string) string { return strings.TrimSpace(strings.TrimPrefix(cell, format.BOM)) }

func (p *pass) readHeader(cells []string) error {
	if len(cells) > maxColumns {
		return fmt.Errorf("the header has over %d columns", maxColumns)
	}
	var names []string
	seen := map[string]int{}
	for i, cell := range cells {
		name := columnName(cell)
		p.columns = append(p.columns, name)
		if name == "" {
			continue
		}
		if first := seen[name]; first > 0 {
			return fmt.Errorf("columns %d and %d have the same name; rename one", first, i+1)
		}
		seen[name] = i + 1
		names = append(names, name)
	}
	p.header, p.names = p.appendLine(nil, names), len(names)
	return nil
}

// repeatsHeader reports whether a row is the header again, as where files were joined.
func (p *pass) repeatsHeader(cells []string) bool {
	return slices.EqualFunc(cells, p.columns, func(cell, name string) bool { return columnName(cell) == name })
}

// namedCells drops the empty cells that spreadsheets leave around a table.
func (p *pass) namedCells(cells []string) ([]string, error) {
	named := cells[:0]
	for i, cell := range cells {
		beyond := i >= len(p.columns)
		switch {
		case !beyond && p.columns[i] != "":
			named = append(named, cell)
		case !isFilled(cell):
		case beyond && p.names > 1:
			return append(named, cells[i:]...), nil // only this row is bad
		default:
			return nil, fmt.Errorf("column %d has a value but no name; the first row must name every column, "+
				"so remove any title above it", i+1)
		}
	}
	return named, nil
}

func (p *pass) emit(cells []string) {
	message := p.appendLine(append(make([]byte, 0, len(p.header)+16*len(cells)), p.header...), cells)
	if p.charset != nil {
		// A row stays UTF-8 if the charset cannot hold it, or if its encoded bytes would be mistaken for UTF-8.
		if encoded, err := p.charset.NewEncoder().Bytes(message); err == nil && !utf8.Valid(encoded) {
			message = encoded
		}
	}
	switch size, limit := int64(len(message)), p.scanner.Limit(); {
	case size > limit:
		p.scanner.Emit(nil, &format.TooLargeError{Position: p.rows, Size: size, Limit: limit})
	case len(cells) != p.names:
		cause := errCellCount(len(cells), p.names)
		p.scanner.Emit(message, &format.RecordError{Position: p.rows, Line: p.line + p.linesRead, Cause: cause})
	default:
		p.scanner.Emit(message, nil)
	}
}
