package database

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Statement is a user's SQL, with each :name turned into a placeholder. No value ever becomes part of its text.
type Statement struct {
	Text string
	// Names has the parameter of each placeholder, in order.
	Names []string

	// keywords are the words outside brackets, quotes and comments.
	keywords []keyword
}

type keyword struct {
	word  string // in lower case
	at    int    // in Text
	names int    // how many placeholders come before it
}

var (
	word            = regexp.MustCompile(`^[A-Za-z_[:^ascii:]][\w$[:^ascii:]]*`)
	dollarQuote     = regexp.MustCompile(`^\$([A-Za-z_]\w*)?\$`)
	quotedParameter = regexp.MustCompile(`^':[A-Za-z_]\w*'$`)
	ownPlaceholder  = regexp.MustCompile(`^\$[0-9]`)
)

// Parse reads one statement. Its error continues a sentence that starts with the setting's name, and ends with the fix.
func (d Dialect) Parse(source string) (Statement, error) {
	var (
		s     Statement
		text  strings.Builder
		depth int
		ended bool
	)
	for rest, previous := source, ""; rest != ""; {
		token, comment, err := d.token(rest, previous)
		if err != nil {
			return s, err
		}
		rest, previous = rest[len(token):], token
		switch {
		case comment:
			token = " "
		case strings.TrimSpace(token) == "":
		case token == ";" && d != SQLServer:
			ended, token = true, ""
		case ended:
			return s, errors.New("holds more than one statement: keep one, or call a procedure")
		case quotedParameter.MatchString(token):
			return s, fmt.Errorf("has quotes around %s, which makes it plain text: remove them", token[1:len(token)-1])
		case d == Postgres && ownPlaceholder.MatchString(token), d != Postgres && token == "?":
			return s, errors.New("has a parameter with no name: write each as :name")
		case token == "(":
			depth++
		case token == ")":
			depth--
		case token[0] == ':' && word.MatchString(token[1:]):
			s.Names = append(s.Names, token[1:])
			token = d.Placeholder(len(s.Names))
		case depth == 0 && word.MatchString(token) && !strings.HasSuffix(text.String(), "."):
			s.keywords = append(s.keywords, keyword{strings.ToLower(token), text.Len(), len(s.Names)})
		}
		text.WriteString(token)
	}
	s.Text = strings.TrimRight(text.String(), " \t\r\n")
	return s, nil
}

// token returns the start of rest: a word, a parameter, a quoted text or name, a comment, or a character.
func (d Dialect) token(rest, previous string) (token string, comment bool, err error) {
	through := func(open int, end string) (string, error) {
		i := strings.Index(rest[open:], end)
		if i < 0 {
			return "", fmt.Errorf("has a %s that is never closed: add its %s", rest[:open], end)
		}
		return rest[:open+i+len(end)], nil
	}
	switch c := rest[0]; {
	case d.startsLineComment(rest):
		token, _, _ = strings.Cut(rest, "\n")
		return token, true, nil
	case strings.HasPrefix(rest, "/*"):
		token, err = through(2, "*/") // kept, since it may be a hint for the planner
	case c == '\'' || c == '"':
		token, err = quoted(rest, d == MySQL || (d == Postgres && strings.EqualFold(previous, "e")))
	case c == '`' && (d == MySQL || d == SQLite):
		token, err = quoted(rest, false)
	case c == '[' && (d == SQLServer || d == SQLite):
		token, err = through(1, "]")
	case d == Postgres && dollarQuote.MatchString(rest):
		tag := dollarQuote.FindString(rest)
		token, err = through(len(tag), tag)
	case strings.HasPrefix(rest, "::"), ownPlaceholder.MatchString(rest):
		token = rest[:2]
	case c == ':':
		token = ":" + word.FindString(rest[1:])
	case word.MatchString(rest):
		token = word.FindString(rest)
	default:
		token = rest[:1]
	}
	return token, false, err
}

func (d Dialect) startsLineComment(rest string) bool {
	if d != MySQL {
		return strings.HasPrefix(rest, "--")
	}
	return rest[0] == '#' || (strings.HasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '))
}

// quoted returns the quoted text at the start of rest, in which the quote itself is written twice.
func quoted(rest string, backslashEscapes bool) (string, error) {
	for i := 1; i < len(rest); i++ {
		switch {
		case rest[i] == '\\' && backslashEscapes:
			i++
		case rest[i] != rest[0]:
		case i+1 < len(rest) && rest[i+1] == rest[0]:
			i++
		default:
			return rest[:i+1], nil
		}
	}
	return "", fmt.Errorf("has a %c that is never closed: add the other", rest[0])
}

// Has reports whether one of the keywords, given in lower case, stands outside all brackets.
func (s Statement) Has(words ...string) bool {
	return slices.ContainsFunc(s.keywords, func(k keyword) bool { return slices.Contains(words, k.word) })
}

// Before returns the statement up to the first of the keywords that stands outside all brackets.
func (s Statement) Before(words ...string) Statement {
	for i, k := range s.keywords {
		if slices.Contains(words, k.word) {
			return Statement{Text: s.Text[:k.at], Names: s.Names[:k.names], keywords: s.keywords[:i]}
		}
	}
	return s
}

// Bind returns the statement's arguments. A name with no value is an *Error that is Rejected.
func (s Statement) Bind(value func(name string) (Value, bool)) ([]Value, error) {
	args := make([]Value, len(s.Names))
	for i, name := range s.Names {
		arg, found := value(name)
		if !found {
			return nil, rejection("no-value", fmt.Sprintf("there is no value for :%s; give it one, or null", name))
		}
		args[i] = arg
	}
	return args, nil
}
