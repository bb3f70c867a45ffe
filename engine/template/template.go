// Package template owns the `{name}` placeholders of URLs, headers, file names and subjects, and their escaping.
package template

import (
	"net/url"
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// Braces around anything but a name are plain text, and {{name}} is the text {name}.
var placeholder = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\{\{[\pL_][\pL\pN_.-]*\}\}|\{[\pL_][\pL\pN_.-]*\}`)
})

// Template is parsed text. Its zero value is the empty text, and reflect.DeepEqual compares two.
type Template struct {
	texts []string // one before each name, and one at the end
	names []string
}

// Parse accepts any text.
func Parse(text string) Template {
	t := Template{texts: []string{""}}
	at := 0
	for _, match := range placeholder().FindAllStringIndex(text, -1) {
		inner := text[match[0]+1 : match[1]-1]
		t.texts[len(t.names)] += text[at:match[0]]
		at = match[1]
		if inner[0] == '{' {
			t.texts[len(t.names)] += inner
			continue
		}
		t.names = append(t.names, inner)
		t.texts = append(t.texts, "")
	}
	t.texts[len(t.names)] += text[at:]
	return t
}

// Names lists the placeholders in order.
func (t Template) Names() []string { return t.names }

// Error says why a placeholder could not be filled. It names the placeholder, and never its value.
type Error struct {
	Name  string
	Cause string
}

func (e *Error) Error() string { return "{" + e.Name + "} " + e.Cause }

// Escape makes a value safe for its place, or reports false if it cannot be.
type Escape func(value string) (string, bool)

// Fill replaces each placeholder by its escaped value. A name whose value is "" has none. The error is an *Error.
func (t Template) Fill(value func(name string) string, escape Escape) (string, error) {
	var out strings.Builder
	for i, text := range t.texts {
		out.WriteString(text)
		if i == len(t.names) {
			break
		}
		plain := value(t.names[i])
		if plain == "" {
			return "", &Error{t.names[i], "has no value"}
		}
		escaped, ok := escape(plain)
		if !ok {
			return "", &Error{
				t.names[i], "has a value that cannot stand there, such as a line end, only dots, or a comma in an address",
			}
		}
		out.WriteString(escaped)
	}
	return out.String(), nil
}

// URL escapes a value for a path or a query. "." and ".." are refused: a server reads them as folders, escaped or not.
func URL(value string) (string, bool) {
	return strings.ReplaceAll(url.QueryEscape(value), "+", "%20"), value != "." && value != ".."
}

// Line is for a header or a subject. It refuses control characters.
func Line(value string) (string, bool) { return value, !strings.ContainsFunc(value, unicode.IsControl) }

// FileName puts _ for each character that a file's name cannot hold on some system, and for a leading dot.
func FileName(value string) (string, bool) {
	if value[0] == '.' {
		value = "_" + value[1:]
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || r == unicode.ReplacementChar || strings.ContainsRune(`/\:*?"<>|`, r) {
			return '_'
		}
		return r
	}, value), true
}
