package mirth

import (
	"cmp"
	"fmt"
	"strings"
)

var (
	jdbcURL    = lazyRegexp(`^jdbc:(?:jtds:)?(\w+):(?://(?:[^/@]*@)?)?([^?;]*)`)
	jdbcTLS    = lazyRegexp(`(?i)ssl\w*=(true|require|verify)|encrypt=true`)
	jdbcDriver = lazyRegexp(`postgresql|mysql|mariadb|sqlserver|sqlite`)
)

// database adds the connection of a Database Reader or Writer. It returns "" for one that cannot be converted.
func (k connector) database() string {
	if k.properties.is("useScript") {
		k.todo(k.place, "it is a script that uses JDBC, and was not copied since it may hold a password: "+
			"write its SQL as a sql connector")
		return ""
	}
	kinds := map[string]string{
		"postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql", "sqlserver": "sqlserver", "sqlite": "sqlite",
	}
	address, _, _ := k.resolve(k.properties.text("url"))
	match := jdbcURL().FindStringSubmatch(address.String())
	if match == nil {
		match = []string{"", jdbcDriver().FindString(k.properties.text("driver")), "HOST/DATABASE"}
	}
	kind := kinds[match[1]]
	switch kind {
	case "":
		k.unsupported(true, "the database driver "+k.properties.text("driver"),
			"use PostgreSQL, MySQL, SQL Server or SQLite")
		return ""
	case "sqlite":
		return k.connection(kind, object{{"file", k.secret("file", "the database file, "+match[2]+",")}})
	}
	user := cmp.Or(k.properties.text("username"), "USER")
	what := fmt.Sprintf("%s://%s:PASSWORD@%s, the database", kind, user, match[2])
	settings := object{{"url", k.secret("url", what)}}
	host, _, _ := strings.Cut(strings.ReplaceAll(match[2], "/", ":"), ":")
	if jdbcTLS().MatchString(address.String()) {
		settings.set("tls", true)
	} else {
		k.allowPlaintext(&settings, host)
	}
	return k.connection(kind, settings)
}

var (
	sqlParameter  = lazyRegexp(`\$\{[^}]*\}`)
	trailingSpace = lazyRegexp(`(?m)[ \t]+$`)
	// Strings and comments, which may hold a semicolon, or what looks like a parameter.
	sqlQuoted = lazyRegexp(`'[^']*'|--[^\n]*|/\*(?s:.*?)\*/`)
)

// statement turns each ${name} of Mirth's SQL into the :name that parameter gives for it.
func (k connector) statement(text string, parameter func(reference string) string) string {
	text = strings.TrimRight(withNewlines(strings.TrimSpace(text)), "; \t\n")
	if !strings.Contains(text, "'") { // YAML shows lines as a block only if none ends in a space
		text = trailingSpace().ReplaceAllString(text, "")
	}
	bare := sqlQuoted().ReplaceAllString(text, "")
	k.unsupported(strings.Contains(bare, ";"), "several statements in one", "use one sql destination for each")
	k.unsupported(text == "", "an empty statement", "write one, or remove the connector")
	if strings.Count(bare, "${") != strings.Count(text, "${") {
		k.todo(k.place, "its SQL has a ${…} inside quotes or a comment: write :name without them")
	}
	return sqlParameter().ReplaceAllStringFunc(text, func(reference string) string { return ":" + parameter(reference) })
}

func (d *destination) databaseWriter() any {
	connection := d.database()
	if connection == "" {
		return nil
	}
	var row object
	names := parameterNames(d.properties.raw("query"))
	statement := d.statement(d.properties.raw("query"), func(reference string) string {
		if !row.has(names[reference]) {
			row.set(names[reference], code(d.template(d.place+" SQL", reference).code()))
		}
		return names[reference]
	})
	d.stage.set("body", code("(v) => ("+javaScript(row, "      ")+")"))
	return object{{"connection", connection}, {"statement", statement}}
}

// parameterNames gives each ${…} of a statement a name.
func parameterNames(statement string) map[string]string {
	names, taken := map[string]string{}, nameSet{}
	for _, reference := range sqlParameter().FindAllString(statement, -1) {
		if names[reference] == "" {
			names[reference] = taken.claim(prefixIfDigit(snakeCase(reference, "value"), "p"), "_")
		}
	}
	return names
}

func (k connector) databaseReader() object {
	p := k.properties
	const afterEach = 3
	if p.number("updateMode") != afterEach && !p.is("useScript") {
		k.todo(k.place, "it does not mark each row that it reads: give a sql source `mark`, or a `cursor`")
		return nil
	}
	connection := k.database()
	if connection == "" {
		return nil
	}
	k.unsupported(p.is("aggregateResults"), "one message for all rows", "take one message a row")
	k.unsupported(k.schedule() != "", "reading a database at a time of day", "set `every`")
	query := k.statement(p.raw("select"), func(reference string) string {
		k.todo(k.place, "its query has %s: use a `cursor`, or write the value out", reference)
		return "cursor"
	})
	mark := k.statement(p.raw("update"), func(reference string) string {
		column := reference[2 : len(reference)-1]
		if !strings.Contains(query, "*") && !strings.Contains(strings.ToLower(query), strings.ToLower(column)) {
			k.todo(k.place, "its update has %s, which is not a column of the row: use only columns", reference)
		}
		return column
	})
	k.unsupported(!sqlParameter().MatchString(p.raw("update")), "an update that does not name its row",
		"add `where id = :id` to `mark`")
	k.note("A row's dates and decimals are written as Ebb's sql source gives them, which may differ from JDBC's text.")
	every := milliseconds(max(cmp.Or(p.number("pollConnectorProperties/pollingFrequency"), 5000), 1))
	return object{{"connection", connection}, {"query", query}, {"mark", mark}, {"every", every}}
}
