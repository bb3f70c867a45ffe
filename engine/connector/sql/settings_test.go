package sql_test

import (
	"fmt"
	"strings"
	"testing"

	"ebb/engine/config"
	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/connector/sql"
	"ebb/engine/enginetest"
)

const connections = `connections:
  app: { postgres: { url: "postgres://ebb@127.0.0.1/app" } }
  my: { mysql: { url: "mysql://ebb@127.0.0.1/app" } }
  ms: { sqlserver: { url: "sqlserver://ebb@127.0.0.1?database=app" } }`

func TestSettingsThatAreRefused(t *testing.T) {
	const byID = `query: "select * from t where id > :cursor", cursor: id`
	for _, c := range []struct{ settings, source, want string }{
		{connections, "connection: ap, " + byID, `did you mean "app"`},
		{connections + "\nstorage: { content: none }", "connection: app, " + byID + " } }\ndestinations: [{ file: { dir: ./out } }] #", "take back"},
		{connections, "connection: my, " + byID, "use `mark`"},
		{connections, "connection: ms, " + byID, "commits late"},
		{connections, `connection: app, query: "select * from t", cursor: id`, ":cursor"},
		{connections, `connection: app, query: "select * from t"`, "needs one of cursor, mark"},
		{connections, `connection: app, query: "select * from t", mark: "update t set sent = true"`, "never read"},
		{connections, `connection: app, query: "select * from t", mark: "update t set sent = true where id = ':id'"`, "quotes"},
		{`connections: { app: { postgres: { url: "postgres://ebb:Secret@db.example/app" } } }`, "connection: app, " + byID, "plaintext: true"},
		{`connections: { app: { mysql: { url: "mysql://ebb:Secret/x@127.0.0.1/app" } } }`, "connection: app, " + byID, "percent-encoded"},
	} {
		_, err := config.Load(enginetest.New(t, c.settings, "rows", "format: json\nsource: { sql: { "+c.source+" } }").Dir)
		fault, _ := err.(*config.Error) //nolint:errorlint // Load returns no other type.
		if fault == nil || !strings.Contains(fault.Message+fault.Hint, c.want) || strings.Contains(fmt.Sprint(*fault), "Secret") {
			t.Errorf("%s: %#v, want %q", c.source, err, c.want)
		}
	}
}

func TestSQLServerStatementsAsText(t *testing.T) {
	project := enginetest.Must(config.Load(enginetest.New(t, connections, "rows", `format: json
source:
  sql:
    connection: ms
    query: |
      select top 100 * from [lab:results] -- oldest first
      where sent = 0 order by id
    mark: update [lab:results] set sent = 1 where id = :id and site = :site`).Dir))
	s := project.Channels[0].Source.Settings.(sql.SourceSettings)
	if !strings.HasSuffix(s.Database.Target, "/app") {
		t.Errorf("the database is known as %q", s.Database.Target)
	}
	if s.Query.Text != "select top 100 * from [lab:results]  \nwhere sent = 0 order by id" ||
		s.Mark.Text != "update [lab:results] set sent = 1 where id = @p1 and site = @p2" {
		t.Fatalf("%q\n%q", s.Query.Text, s.Mark.Text)
	}
}

func TestValidateConnectSaysWhatIsWrong(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		ebb := enginetest.Build(t)
		settings := "connections: { app: " + db.YAML() + " }"
		p := enginetest.New(t, settings, "rows", `destinations: [{ sql: { connection: app, statement: "insert into visits values (:mrn)" } }]`)
		wantFault := func(cause string) {
			t.Helper()
			r := ebb.Run(t, p.Dir, "validate", "--connect", "--json")
			if said := r.Stdout + r.Stderr; r.Exit == 0 || !strings.Contains(said, cause) || strings.Contains(said, "Secret") {
				t.Fatalf("exit %d: %s", r.Exit, said)
			}
		}
		wantFault("visits")
		db.Run("create table visits (mrn text)")
		ebb.Must(t, p.Dir, "validate", "--connect")
		p.Settings(strings.Replace(settings, databasetest.Password, "wrong-Secret", 1))
		wantFault("password")
		ebb.Must(t, p.Dir, "validate")
	}, database.Postgres, database.MySQL)
}
