package rows

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"ebb/engine/connection/database"
)

// The server's own words may quote a row, so an explanation is made only of its code and of names in the catalogue.
// Each list has the codes of PostgreSQL, then those of MySQL and MariaDB, then those of SQLite.
var (
	noValueCodes    = []string{"23502", "1048", "1364", "1299"}
	misfitCodes     = []string{"22001", "22003", "22007", "22008", "22P02", "1264", "1265", "1292", "1366", "1406", "3091"}
	duplicateCodes  = []string{"23505", "1062", "1555", "2067"}
	foreignKeyCodes = []string{"23503", "1451", "1452", "787"}
	noRightCodes    = []string{"42501", "1142", "1143"}
)

func hasCode(err error, codes []string) bool {
	fault, ok := errors.AsType[*database.Error](err)
	return ok && slices.Contains(codes, strings.TrimPrefix(fault.Code, "sql-"))
}

// explainRight names the right that a statement needed, if it failed for lack of one.
func (m member) explainRight(err error, right string) error {
	// PostgreSQL has the same code for row-level security.
	if hasCode(err, noRightCodes) && !strings.Contains(err.Error(), "row-level") {
		return fmt.Errorf("%w: grant this user %s on %s", err, right, m.Name)
	}
	return err
}

func (m member) explainInsert(err error) error {
	switch {
	case !IsRefused(err):
		return m.explainRight(err, "INSERT")
	case hasCode(err, noValueCodes):
		return fmt.Errorf("%s needs a value that an archived row lacks: give it a default, or let it be NULL (%w)", m.blamedColumn(err), err)
	case hasCode(err, misfitCodes):
		return fmt.Errorf("an archived value does not fit %s: widen it, or give it its former type (%w)", m.blamedColumn(err), err)
	case hasCode(err, duplicateCodes):
		return fmt.Errorf("another row of %s has an archived row's value in a unique column: change or remove that row (%w)", m.Name, err)
	case hasCode(err, foreignKeyCodes):
		return fmt.Errorf("an archived row of %s refers to a row that is not there: put that one back first (%w)", m.Name, err)
	}
	return fmt.Errorf("a constraint or a trigger of %s refused an archived row: relax it for the restore (%w)", m.Name, err)
}

func (m member) explainDelete(err error) error {
	switch {
	case !IsRefused(err):
		return m.explainRight(err, "DELETE")
	case hasCode(err, foreignKeyCodes):
		return fmt.Errorf("a foreign key refused a deletion from %s: remove the rows that refer to it, or give that key ON DELETE SET NULL (%w)",
			m.Name, err)
	}
	table := m.Name.String()
	if len(m.Triggers) > 0 {
		table += ", whose triggers are " + strings.Join(m.Triggers, ", ")
	}
	return fmt.Errorf("a trigger or a constraint refused a deletion from %s: change it, or hold the row (%w)", table, err)
}

// blamedColumn names the column that the server's words do, if any.
func (m member) blamedColumn(err error) string {
	fault, _ := errors.AsType[*database.Error](err)
	for _, c := range m.Columns {
		for _, form := range []string{`column "%s"`, "olumn '%s'", "Field '%s'", "`%s` at row", ".%s ("} {
			if strings.Contains(fault.Detail, fmt.Sprintf(form, c.Name)) {
				return fmt.Sprintf("the column %s of %s", c.Name, m.Name)
			}
		}
	}
	return "a column of " + m.Name.String()
}
