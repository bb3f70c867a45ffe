package http

import (
	"bytes"
	"fmt"
	"mime"
	"net/http"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/ianaindex"

	"ebb/engine/connector"
	"ebb/engine/format"
	"ebb/engine/format/hl7"
)

// This file follows HL7 over HTTP, as the HAPI project publishes it.

// hl7MediaType knows the spellings that the editions of the specification have used.
func hl7MediaType(header http.Header) (name string, isHL7 bool) {
	name, _, _ = mime.ParseMediaType(header.Get("Content-Type"))
	return name, strings.TrimSuffix(strings.TrimPrefix(name, "x-"), "+er7") == "application/hl7-v2"
}

// contentType names the character set of m, which may be nil.
func contentType(mediaType string, m *hl7.Message) string {
	if m == nil {
		return mediaType
	}
	return mediaType + "; charset=" + m.CharsetName()
}

// applyCharset lets the request's charset win over MSH-18. A message that the two read alike stays as it came. Any other
// is stored as UTF-8 with an MSH-18 that says so, since the header does not travel with it.
func applyCharset(f *format.Format, header http.Header, messages [][]byte) error {
	_, parameters, _ := mime.ParseMediaType(header.Get("Content-Type"))
	name := parameters["charset"]
	if name == "" || f.Name != hl7.Format.Name {
		return nil
	}
	encoding := format.FindCharset(name)
	if encoding == nil {
		return fmt.Errorf("the charset %.40q in Content-Type is not known", name)
	}
	if canonical, _ := ianaindex.IANA.Name(encoding); strings.HasPrefix(canonical, "UTF-16") {
		return nil // the splitter has decoded it, by its byte order mark
	}
	for i, body := range messages {
		m := connector.ParseHL7(f, body)
		text, err := encoding.NewDecoder().Bytes(body)
		// Bytes that the named set does not have show that the header is only a client's default.
		misnamed := err != nil || bytes.ContainsRune(text, utf8.RuneError)
		if m == nil || misnamed || bytes.HasSuffix(text, []byte(m.Text())) {
			continue
		}
		messages[i] = labelUTF8(text[max(0, bytes.Index(text, []byte("MSH"))):])
	}
	return nil
}

func labelUTF8(text []byte) []byte {
	const charsetField = 17
	end := hl7.LineEnd(text)
	separator := text[3:4]
	fields := bytes.Split(text[:end], separator)
	for len(fields) <= charsetField {
		fields = append(fields, nil)
	}
	fields[charsetField] = []byte("UNICODE UTF-8")
	return append(bytes.Join(fields, separator), text[end:]...)
}
