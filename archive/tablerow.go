package archive

import (
	"bytes"
	"strconv"
	"strings"

	"ebb/eventlog/event"
)

// TableFormat is the Format of a Row that is a table's row and not a message.
const TableFormat = "row"

// TableRow is the part of a Row that a table's row has.
type TableRow struct {
	ID            uint64
	Table, Tenant string
	Fields        []event.Field
	Body          []byte
}

// AddTableRow appends a line that reads back as a Row. It does not use encoding/json, which would take a quarter of
// the time of a table's sweep.
func (w *Writer) AddTableRow(row *TableRow) error {
	text := &w.line
	text.Reset()
	text.WriteString(`{"id":`)
	text.Write(strconv.AppendUint(text.AvailableBuffer(), row.ID, 10))
	writeString(text, `,"channel":`, row.Table)
	text.WriteString(`,"format":"` + TableFormat + `","status":"stored",` +
		`"received":"0001-01-01T00:00:00Z","lastActive":"0001-01-01T00:00:00Z","size":`)
	text.Write(strconv.AppendInt(text.AvailableBuffer(), int64(len(row.Body)), 10))
	text.WriteString(`,"generation":0,"duplicate":false`)
	if row.Tenant != "" {
		writeString(text, `,"tenant":`, row.Tenant)
	}
	writeFields(text, row.Fields)
	text.WriteString(`,"meta":{},"outputs":[],"deliveries":[],"body":`)
	l := line{text: text}
	l.add(row.Body)
	text.WriteString("}\n")
	if l.size() > maxLine {
		return w.fail(&RowError{row.ID, ErrTooLarge})
	}
	w.count++
	return l.writeTo(w.write, &w.chunk)
}

// writeFields writes the member "fields", unless there are none. Each field has a value.
func writeFields(text *bytes.Buffer, fields []event.Field) {
	before := `,"fields":{`
	for _, field := range fields {
		writeString(text, before, field.Name)
		before = ":["
		for _, value := range field.Values {
			writeString(text, before, value)
			before = ","
		}
		text.WriteByte(']')
	}
	if len(fields) > 0 {
		text.WriteByte('}')
	}
}

// writeString writes some JSON as it is, and then a string.
func writeString(text *bytes.Buffer, before, value string) {
	text.WriteString(before)
	if strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		_ = encodeJSON(text, value) // a string always encodes
		text.Truncate(text.Len() - len("\n"))
		return
	}
	text.WriteByte('"')
	text.WriteString(value)
	text.WriteByte('"')
}
