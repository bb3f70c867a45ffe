package csv

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"ebb/engine/format"
)

// appendLine adds one line of a file. encoding/csv's writer would change the line ends inside a cell.
func (c codec) appendLine(out []byte, cells []string) []byte {
	for i, cell := range cells {
		if i > 0 {
			out = utf8.AppendRune(out, c.delimiter)
		}
		alone := len(cells) == 1 && cell == ""
		if alone || strings.ContainsAny(cell, "\",;\t|\r\n") || strings.ContainsRune(cell, c.delimiter) {
			cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
		}
		out = append(out, cell...)
	}
	return append(out, "\r\n"...)
}

// write returns lines in the channel's charset, with no cell that a spreadsheet would run.
func (c codec) write(lines ...[]string) ([]byte, error) {
	var text []byte
	for _, cells := range lines {
		safe := make([]string, len(cells))
		for i, cell := range cells {
			safe[i] = asText(cell)
		}
		text = c.appendLine(text, safe)
	}
	if c.charset == nil {
		return text, nil
	}
	encoded, err := c.charset.NewEncoder().Bytes(text)
	if err != nil {
		return nil, fmt.Errorf("a character is not in the character set %s", c.charsetName)
	}
	return encoded, nil
}

// asText puts an apostrophe before a cell that a spreadsheet would take for a formula. A number stays a number.
func asText(cell string) string {
	start := strings.TrimLeft(cell, " \t\r\n")
	if len(start) < 2 || !strings.ContainsRune("=+-@", rune(start[0])) {
		return cell
	}
	if _, err := strconv.ParseFloat(strings.Replace(start, ",", ".", 1), 64); err == nil && start[1] <= '9' {
		return cell
	}
	return "'" + cell
}

func (codec) FromText(text string, _ format.Message) ([]byte, error) { return []byte(text), nil }

// FromData writes an object's keys as the header, and its values as the row.
func (c codec) FromData(data []byte, source format.Message) ([]byte, error) {
	object := gjson.ParseBytes(data)
	if !object.IsObject() {
		return nil, format.ErrNoData
	}
	var names, cells []string
	for name, value := range object.ForEach {
		cell := value.Raw
		if value.Type == gjson.String || value.Type == gjson.Null {
			cell = value.Str
		}
		names = append(names, name.Str)
		cells = append(cells, cell)
	}
	if len(names) == 0 {
		return nil, errors.New("an object with no keys, which is no row")
	}
	// JavaScript moves keys that are numbers to the front.
	if original, ok := source.(*row); ok && len(names) == len(original.names) && slices.ContainsFunc(names, isNumber) {
		if arranged, fits := arrange(names, cells, original.names); fits {
			names, cells = original.names, arranged
		}
	}
	return c.write(names, cells)
}

func isNumber(name string) bool { return strings.Trim(name, "0123456789") == "" }

// arrange puts cells in the order of columns, and reports whether each has a column.
func arrange(names, cells, columns []string) (arranged []string, fits bool) {
	if slices.Equal(names, columns) {
		return cells, true
	}
	arranged = make([]string, len(columns))
	for i, name := range names {
		at := slices.Index(columns, name)
		if at < 0 {
			return nil, false
		}
		arranged[at] = cells[i]
	}
	return arranged, true
}

// table is a file with one header, which is that of its first row.
type table struct {
	codec   codec
	columns []string
}

func (c codec) NewBatch(time.Time) format.Batch { return &table{codec: c} }

func (t *table) Add(body []byte) ([]byte, error) {
	r, err := t.codec.parse(body)
	if err != nil {
		return nil, err
	}
	if t.columns == nil {
		out, err := t.codec.write(r.names, r.cells)
		if err == nil {
			t.columns = r.names
		}
		return out, err
	}
	cells, fits := arrange(r.names, r.cells, t.columns)
	if !fits {
		return nil, errors.New("the row has a column that the first row of the file lacks; give every row the same keys")
	}
	return t.codec.write(cells)
}

func (*table) End() []byte { return nil }
