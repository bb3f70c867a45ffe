// Package yamlfile reads and parses one YAML file within fixed bounds, and explains its syntax errors in the user's terms.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

const (
	maxFileSize = 1 << 20
	maxDepth    = 32
	// maxWeight bounds a file with its aliases written out: its text, and nodeWeight for each value.
	maxWeight  = 4 << 20
	nodeWeight = 32
)

// Problem is why a file cannot be parsed. It quotes no value, since that may be a secret.
type Problem struct {
	Line    int // 0 for the file as a whole
	Message string
	Hint    string
}

// Read returns the text of a file, and when it was last written.
func Read(path string) (text []byte, modified time.Time, err error) {
	// Look first: opening a named pipe would wait for ever.
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, modified, err
	case !info.Mode().IsRegular():
		return nil, modified, errors.New("it is not a regular file")
	case info.Size() > maxFileSize:
		return nil, modified, errors.New("it is larger than the limit of 1 MiB")
	}
	text, err = os.ReadFile(path)
	return text, info.ModTime(), err
}

// Parse returns the top value of the one document in text.
func Parse(text []byte) (*yaml.Node, *Problem) {
	var top *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF) && top == nil:
			return nil, &Problem{
				Message: "the file has no settings: it is empty, or was cut short while being saved",
				Hint:    "save it again; a channel that only takes the defaults can say `format: hl7`",
			}
		case errors.Is(err, io.EOF):
			return top, checkBounds(top, 0, new(int))
		case err != nil:
			return nil, syntaxProblem(text, err)
		case len(doc.Content) == 0 || IsNull(doc.Content[0]):
		case top != nil:
			return nil, &Problem{
				doc.Line, "a second YAML document starts here", "remove the `---` line, so that the file is one document",
			}
		default:
			top = doc.Content[0]
		}
	}
}

var (
	syntaxError   = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	tabIndent     = regexp.MustCompile(`^[ -]*\t\s*\S`)
	noBreakSpace  = regexp.MustCompile(`(^[ -]*|:)\x{A0}`)
	markdownFence = regexp.MustCompile("^```")
)

// syntaxProblem puts the parser's commonest complaints in the user's terms.
func syntaxProblem(text []byte, err error) *Problem {
	line, message := 0, err.Error()
	if m := syntaxError.FindStringSubmatch(message); m != nil {
		line, _ = strconv.Atoi(m[1])
		message = m[2]
	}
	lines := strings.Split(string(text), "\n")
	first := func(f func(string) bool) int { return slices.IndexFunc(lines, f) + 1 }
	tab := first(tabIndent.MatchString)
	noBreak := first(noBreakSpace.MatchString)
	fence := first(markdownFence.MatchString)
	switch anchor := unknownAnchor.FindStringSubmatch(message); {
	case anchor != nil: // The name is left out: it may be a password that starts with a star.
		line = first(func(s string) bool { return strings.Contains(s, "*"+anchor[1]) })
		return &Problem{line, "an alias (*name) has no anchor (&name) before it", "put quotes around a value that starts with *"}
	case strings.Contains(message, "UTF-8"):
		line = first(func(s string) bool { return strings.ToValidUTF8(s, "") != s })
		return &Problem{line, "the file is not UTF-8 text", "save it as UTF-8"}
	case strings.Contains(message, "control characters"):
		line = first(func(s string) bool {
			return strings.ContainsFunc(s, func(r rune) bool { return r < ' ' && r != '\t' && r != '\r' })
		})
		return &Problem{line, "the file holds a control character", "remove it, and save the file as UTF-8"}
	case tab > 0:
		return &Problem{tab, "this line is indented with a tab", "YAML is indented with spaces only"}
	case noBreak > 0:
		return &Problem{noBreak, "this line holds a no-break space, as text copied from a web page can", "type its spaces again"}
	case fence > 0:
		return &Problem{fence, "this line is a Markdown code fence", "remove it"}
	default:
		return &Problem{
			max(line, 1),
			"not valid YAML: " + message,
			"check the indentation, brackets and quotes from this line on, and that the file was saved whole",
		}
	}
}

// checkBounds walks the file as if its aliases were written out, so that what reads it later needs no bounds.
// It adds the size of n to weight.
func checkBounds(n *yaml.Node, depth int, weight *int) *Problem {
	line := n.Line
	n = Follow(n)
	*weight += nodeWeight + len(n.Value)
	switch {
	case *weight > maxWeight:
		return &Problem{
			line,
			"with its aliases written out, the file is larger than the limit of 4 MiB",
			"use fewer aliases or values",
		}
	case depth > maxDepth:
		return &Problem{
			line,
			fmt.Sprintf("values are nested deeper than the limit of %d", maxDepth),
			"nest less, and let no alias refer to itself",
		}
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str":
		return &Problem{
			line,
			"YAML tags (!name) are not supported",
			"put quotes around a value that starts with !; read a variable with { env: NAME }",
		}
	}
	for _, child := range n.Content {
		if problem := checkBounds(child, depth+1, weight); problem != nil {
			return problem
		}
	}
	return nil
}

// Follow returns the node that n is an alias of, or else n.
func Follow(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// IsNull reports whether n has no value.
func IsNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// Hash adds the values of n to w, without their comments and layout.
func Hash(w hash.Hash, n *yaml.Node) {
	n = Follow(n)
	_, _ = fmt.Fprintf(w, "%q%d", n.Value, len(n.Content)) // a hash takes every write
	for _, child := range n.Content {
		Hash(w, child)
	}
}
