// Package table owns retention, holds and purges for rows that live in someone else's database. It chooses the rows,
// package deletion orders the steps, and package rows holds the SQL.
package table

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ebb/engine/config"
	"ebb/engine/connection"
	"ebb/engine/connection/database"
	"ebb/engine/format"
	"ebb/engine/place/table/rows"
	"ebb/retention"
)

// Settings is one entry under `tables`.
type Settings struct {
	Name     string
	Database database.Settings
	Table    string
	Key      []string
	Fields   []Field
	Tenant   string // the name of a field, or ""
	Rule     retention.Rule
	Children []rows.Link
	KeptBy   []rows.Link
	Files    *Files
	Origin   string
}

// Field is a column, by the name that rules and selectors use.
type Field struct {
	Name   string      `json:"name"`
	Column string      `json:"column"`
	Type   format.Type `json:"type"`
}

// Section is the project's tables, in the file's order.
var Section = config.AddSection("tables", config.InProject, read)

func read(v config.Value) (tables []*Settings) {
	taken := config.Names{}
	governed := map[string][]string{}
	for _, item := range v.Doc("Retention, holds and purges for rows in your own database.").InRule().List() {
		b := item.Block("name", "connection", "table", "key", "fields", "tenant", "retention", "children", "keptBy", "files")
		s := &Settings{
			Name:     readName(b.Get("name"), taken),
			Database: connection.Database(b.Get("connection")),
			Table:    b.Get("table").Doc("TABLE or SCHEMA.TABLE.").Required("sessions").Text(),
			Key:      readColumns(b.Get("key").Doc("The primary key's column, or a list of them.").Required("id")),
			Children: readLinks(b.Get("children").Doc("Tables whose rows are archived and deleted with their row."), 3),
			KeptBy:   readLinks(b.Get("keptBy").Doc("A row stays while one of these names it."), 0),
			Files:    readFiles(b.Get("files").Doc("A column that names a file, which is removed with its row.")),
			Origin:   item.Origin(),
		}
		if s.Database.Dialect == database.SQLServer {
			b.Get("connection").Fail("use PostgreSQL, MySQL, MariaDB or SQLite", "is SQL Server, in which Ebb deletes nothing, since that has not been tested")
		}
		for _, entry := range b.Get("fields").Doc("Columns, by the names that rules and selectors use.").Entries() {
			s.Fields = append(s.Fields, readField(entry))
		}
		s.Tenant = s.fieldNamed(b.Get("tenant").Doc("The field that names a row's tenant."), format.Text)
		s.readRule(b.Get("retention").Doc("A table has no default period.").Required("{ field: createdAt, after: 180d }"))

		where := cmp.Or(s.Database.Target, s.Database.Name)
		for _, name := range append(linkedTables(s.Children), s.Table) {
			if slices.ContainsFunc(governed[where], func(other string) bool { return mayBeSame(name, other) }) {
				item.Fail("name each table once, as `table` or among `children`; use `keptBy` between tables with rules of their own",
					"deletes from %s, which is named twice, so one rule could delete what the other holds", name)
			}
			governed[where] = append(governed[where], name)
		}
		tables = append(tables, s)
	}
	return tables
}

func readName(v config.Value, taken config.Names) string {
	name := v.Required("sessions").Name(taken)
	_, err := os.Lstat(filepath.Join(v.Project().Dir, "channels", name))
	folders := slices.Concat(v.Project().Folders, v.Project().RemoteFolders)
	isFolder := slices.ContainsFunc(folders, func(f config.Folder) bool { return f.Name == name })
	if name != "" && (err == nil || isFolder) {
		v.Fail("rename one of the two", "is %q, which is also the name of a channel or a folder", name)
	}
	return name
}

func readColumns(v config.Value) (columns []string) {
	for _, item := range v.Scalars() {
		columns = append(columns, item.Text())
	}
	if v.Present() && len(columns) == 0 {
		v.Fail("name a column", "is empty")
	}
	return columns
}

// readLinks reads links that may have children of their own, down to so many levels in all.
func readLinks(v config.Value, levels int) (links []rows.Link) {
	keys := []string{"table", "column"}
	if levels > 1 {
		keys = append(keys, "children")
	}
	for _, item := range v.List() {
		b := item.Block(keys...)
		link := rows.Link{Table: b.Get("table").Required("turns").Text(), Columns: readColumns(b.Get("column").Required("session_id"))}
		if levels > 1 {
			link.Children = readLinks(b.Get("children"), levels-1)
		}
		links = append(links, link)
	}
	return links
}

func linkedTables(links []rows.Link) (names []string) {
	for _, link := range links {
		names = append(append(names, link.Table), linkedTables(link.Children)...)
	}
	return names
}

// mayBeSame reports whether two settings could name one table.
func mayBeSame(a, b string) bool {
	a, b = strings.ToLower(a), strings.ToLower(b)
	return a == b || strings.HasSuffix(a, "."+b) || strings.HasSuffix(b, "."+a)
}

func readField(v config.Value) Field {
	v.CheckFieldName()
	if !v.IsMapping() {
		return Field{Name: v.Key, Column: v.Text(), Type: format.Text}
	}
	b := v.Block("path", "type")
	return Field{Name: v.Key, Column: b.Get("path").Required("created_at").Text(), Type: format.Type(b.Get("type").Choice("text", "datetime", "bool"))}
}

// field returns the place of a field, or -1.
func (s *Settings) field(name string) int {
	return slices.IndexFunc(s.Fields, func(f Field) bool { return f.Name == name })
}

func (s *Settings) fieldNames() []string {
	names := make([]string, len(s.Fields))
	for i, f := range s.Fields {
		names[i] = f.Name
	}
	return names
}

func (s *Settings) fieldNamed(v config.Value, want format.Type) string {
	name := v.Among(v.Text(), "one of the table's `fields`", s.fieldNames())
	if name != "" && s.Fields[s.field(name)].Type != want {
		v.Fail("declare it as `"+name+": { path: COLUMN, type: "+string(want)+" }`", "is %q, which is not a %s field", name, want)
	}
	return name
}

func (s *Settings) readRule(v config.Value) {
	const hint = "write `{ field: createdAt, after: 180d }`, or `forever` for a table that is only held and purged"
	s.Rule.Block = true
	if v.IsScalar() {
		s.Rule.Metadata = v.Kept()
		if s.Rule.Metadata != retention.Forever {
			v.Fail(hint, "does not say which column the period counts from")
		}
		return
	}
	b := v.Block("field", "after", "hold", "tenants")
	s.Rule.Field = s.fieldNamed(b.Get("field").Doc("The time that the period counts from; without `after`, the time at which a row goes."), format.Datetime)
	s.Rule.After = b.Get("after").Kept()
	s.Rule.Hold = s.fieldNamed(b.Get("hold").Doc("A field that keeps its row while it is true."), format.Bool)
	for _, entry := range b.Get("tenants").Doc("Periods in place of `after`, by tenant.").Entries() {
		if s.Rule.Tenants == nil {
			s.Rule.Tenants = map[string]retention.Period{}
		}
		s.Rule.Tenants[entry.Key] = entry.Kept()
	}
	if s.Tenant == "" {
		b.Get("tenants").Refuse("add `tenant: FIELD` to the table", "needs the table's `tenant`, to tell whose a row is")
	}
	if s.Rule.Field == "" && s.Rule.After == retention.Forever && s.Rule.Tenants == nil {
		s.Rule.Metadata, s.Rule.After = retention.Forever, 0
	} else if s.Rule.Field == "" {
		v.Fail(hint, "does not say which column the period counts from")
	}
	if fault, ok := errors.AsType[*retention.RuleError](s.Rule.Validate()); ok {
		why, fix, _ := strings.Cut(fault.Message, ": ")
		v.Fail(fix, "cannot be used: %s", why)
	}
}

// spec reads each field's column, in order, and then the one that names a file.
func (s *Settings) spec() rows.Spec {
	spec := rows.Spec{Table: s.Table, Key: s.Key, Children: s.Children, KeptBy: s.KeptBy}
	for _, f := range s.Fields {
		spec.Read = append(spec.Read, f.Column)
	}
	if s.Files != nil {
		spec.Read = append(spec.Read, s.Files.Column)
	}
	return spec
}

// Named returns the table of that name, or nil.
func Named(p *config.Project, name string) *Settings {
	for _, s := range Section.Of(p) {
		if s.Name == name {
			return s
		}
	}
	return nil
}
