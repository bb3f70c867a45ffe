package rows

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"ebb/engine/connection/database"
)

// addMySQLJSON adds the text of a JSON column as an expression that gives the same text back. MySQL does not read all
// that it writes: it takes a decimal for a double, and can change a double's last digit. Such numbers are set one by one.
func (t *Table) addMySQLJSON(ctx context.Context, args *arguments, document database.Value) (string, error) {
	expression := args.add(document)
	numbers := appendNumbers(nil, "$", gjson.Parse(document.Text))
	if len(numbers) == 0 {
		return expression, nil
	}
	parsed, err := t.session.All(ctx, "select cast(? as json)", document)
	if err != nil {
		return "", err
	}
	asRead := map[string]string{}
	for _, n := range appendNumbers(nil, "$", gjson.Parse(parsed[0][0].Text)) {
		asRead[n.path] = n.text
	}
	var replacements []string
	for _, n := range numbers {
		if asRead[n.path] != n.text {
			path, text := args.add(database.TextValue(n.path)), args.add(database.TextValue(n.text))
			replacements = append(replacements, fmt.Sprintf("%s, cast(%s as %s)", path, text, n.sqlType()))
		}
	}
	if len(replacements) == 0 {
		return expression, nil
	}
	return fmt.Sprintf("json_replace(cast(%s as json), %s)", expression, strings.Join(replacements, ", ")), nil
}

// jsonNumber is a number in a document, at a path as MySQL writes one.
type jsonNumber struct{ path, text string }

func appendNumbers(numbers []jsonNumber, path string, value gjson.Result) []jsonNumber {
	switch {
	case value.Type == gjson.Number:
		numbers = append(numbers, jsonNumber{path, value.Raw})
	case value.IsArray():
		for i, item := range value.Array() {
			numbers = appendNumbers(numbers, fmt.Sprintf("%s[%d]", path, i), item)
		}
	case value.IsObject():
		for key, member := range value.ForEach {
			numbers = appendNumbers(numbers, path+"."+key.Raw, member)
		}
	}
	return numbers
}

// sqlType is the type that MySQL writes as the number is written.
func (n jsonNumber) sqlType() string {
	_, fraction, _ := strings.Cut(n.text, ".")
	f, _ := strconv.ParseFloat(n.text, 64) // JSON's numbers are also Go's
	isShortestDouble := fraction != "" && strconv.FormatFloat(f, 'f', -1, 64) == n.text
	if isShortestDouble || strings.ContainsAny(n.text, "eE") {
		return "double"
	}
	return fmt.Sprintf("decimal(65, %d)", len(fraction))
}
