package rows

import (
	"fmt"
	"strings"

	"ebb/engine/place/table/catalog"
	"ebb/engine/place/table/spelling"
)

// checkTypes makes sure that the database matches a link's columns to their parent's without converting either.
// To MySQL, the texts 7 and 7f3a both equal the number 7.
func (k link) checkTypes(own, parent *catalog.Table, hasForeignKey bool) error {
	for i, name := range k.columns {
		column, key := own.Columns[own.Column(name)], parent.Columns[k.to[i]]
		// SQLite takes a foreign key between any types, and converts to the parent's. A join converts to a number.
		vouched := hasForeignKey && (key.Class != catalog.Dynamic || comparedAs(key) == asNumber)
		if !vouched && !matchesExactly(column, key) {
			return fmt.Errorf("%s cannot be matched exactly with %s: change one to the other's type, or name a column that has it",
				describe(own, column), describe(parent, key))
		}
	}
	return nil
}

func describe(t *catalog.Table, c catalog.Column) string {
	return fmt.Sprintf("%s.%s (%s)", t.Name, c.Name, strings.TrimSpace(c.Type+" "+c.Collation))
}

func matchesExactly(column, key catalog.Column) bool {
	if column.Class == catalog.Dynamic && column.Type == "" { // it keeps the key as it was given
		return true
	}
	// Another collation could take two keys for one, unless the key's own ignores case too.
	keepsKeysApart := column.Collation == key.Collation || strings.HasSuffix(key.Collation, "_ci")
	return keepsKeysApart && comparedAs(column) == comparedAs(key)
}

const asNumber = "a number"

// comparedAs is the same for types that differ only in width.
func comparedAs(c catalog.Column) string {
	switch {
	case c.Class == catalog.Integer, c.Type == "numeric", c.Type == "decimal":
		return asNumber
	case c.Class == catalog.Dynamic && spelling.Of(c) == spelling.Number:
		return asNumber
	case c.Class == catalog.Dynamic, c.Class == catalog.Text:
		return "text"
	case c.Class == catalog.Bytes:
		return "bytes"
	}
	return c.Type
}
