package database_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/connector/connectortest"
)

func TestMain(m *testing.M) { databasetest.Main(m) }

func TestParametersAreFoundOnlyInCode(t *testing.T) {
	for _, c := range []struct {
		dialect             database.Dialect
		source, text, names string
	}{
		{database.Postgres, "select :a::int, ':x y', \"q:z\", $t$ :b $t$, e'\\' :c', :a; -- :d\n", `select $1::int, ':x y', "q:z", $t$ :b $t$, e'\' :c', $2`, "a a"},
		{database.Postgres, `select '\', :a, doc ? 'k' /* :b */`, `select '\', $1, doc ? 'k' /* :b */`, "a"},
		{database.MySQL, "select '\\' :x', `a:b`, @v := :größe, 1--:b # :c", "select '\\' :x', `a:b`, @v := ?, 1--?", "größe b"},
		{database.SQLite, "select [a:b], 'it''s :x', :mrn", "select [a:b], 'it''s :x', ?", "mrn"},
		{database.SQLServer, "set nocount on; insert into [a:b] values (N'x :y', :mrn, :ward, :mrn);", "set nocount on; insert into [a:b] values (N'x :y', @p1, @p2, @p3);", "mrn ward mrn"},
	} {
		s, err := c.dialect.Parse(c.source)
		if err != nil || s.Text != c.text || strings.Join(s.Names, " ") != c.names {
			t.Errorf("%s: %q gives %q, %v, %v", c.dialect, c.source, s.Text, s.Names, err)
		}
	}
	for source, want := range map[string]string{
		"insert into t values (':mrn')": "quotes around :mrn",
		"delete from a; delete from b":  "more than one statement",
		"select 'a":                     "never closed",
		"select $1":                     "no name",
	} {
		if _, err := database.Postgres.Parse(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", source, err)
		}
	}
	if got := database.SQLServer.Quote("a]b") + database.Postgres.Quote(`a"b`) + database.MySQL.Quote("a`b"); got != "[a]]b]\"a\"\"b\"`a``b`" {
		t.Error(got)
	}
}

func TestExactJSONGivesEachValueBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bytes := string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
		for _, v := range []database.Value{
			{}, {Kind: database.Bytes, Text: bytes}, database.TextValue(bytes), database.TextValue(rapid.String().Draw(t, "text")),
			database.IntegerValue(rapid.Int64().Draw(t, "integer")),
		} {
			if text := v.AppendExact(nil); !json.Valid(text) || database.Decode(text) != v {
				t.Fatalf("%#v is written as %s", v, text)
			}
		}
	})
}

func TestValuesGoInAndComeOutExact(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table t (big bigint, small int, amount " + db.Pick("numeric(38,10)", "decimal(38,10)", "text") + ", ratio " +
			db.Pick("real", "float", "real") + ", seen " + db.Pick("timestamp", "datetime(6)", "text") + ", born " + db.Pick("date", "date", "text") +
			", absent text, blank text, note text, scan " + db.Pick("bytea", "blob", "blob") + ")")
		const row = `{"big":"9223372036854775807","small":-7,"amount":"1234567890123456789012345678.0123456789","ratio":0.1,` +
			`"seen":"2024-03-10T02:30:00.123456","born":"1980-01-02","absent":null,"blank":"","note":"'); -- \"é😀\"\n\\","scan":{"base64":"AP8K"}}`
		var args map[string]json.RawMessage
		if err := json.Unmarshal([]byte(row), &args); err != nil {
			t.Fatal(err)
		}
		insert := connectortest.Must(db.Dialect().Parse("insert into t values (:big, :small, :amount, :ratio, :seen, :born, :absent, :blank, :note, :scan)"))
		values := connectortest.Must(insert.Bind(func(name string) (database.Value, bool) { return database.Decode(args[name]), true }))
		if err := db.WriteAll(t.Context(), insert.Text, [][]database.Value{values}); err != nil {
			t.Fatal(err)
		}
		query := connectortest.Must(db.Dialect().Parse("select * from t where big = :big"))
		found, err := db.Lookup(t.Context(), query, args, true)
		if err != nil || len(found) != 1 || string(found[0]) != row {
			t.Fatalf("%v\n got %s\nwant %s", err, found, row)
		}
		args["big"] = json.RawMessage("9223372036854775806")
		if found, err = db.Lookup(t.Context(), query, args, false); err != nil || len(found) != 0 {
			t.Fatalf("the next integer found %s, %v", found, err)
		}
		_, err = db.Lookup(t.Context(), query, nil, false)
		if fault, ok := errors.AsType[*database.Error](err); !ok || !fault.Rejected || !strings.Contains(err.Error(), ":big") {
			t.Fatal(err)
		}
	})
}

func TestOneRejectedRowLeavesTheOthersInOrder(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table parent (id int primary key)", "insert into parent values (1)",
			"create table t (n "+db.Pick("serial", "int auto_increment", "integer")+" primary key, mrn varchar(20) unique, parent int, "+
				"foreign key (parent) references parent (id)"+db.Pick(" deferrable initially deferred", "", " deferrable initially deferred")+")")
		var rows [][]database.Value
		for _, mrn := range strings.Fields("CANARY b CANARY c orphan d d e") {
			parent := int64(1)
			if mrn == "orphan" {
				parent = 2
			}
			rows = append(rows, []database.Value{database.TextValue(mrn), database.IntegerValue(parent)})
		}
		insert := connectortest.Must(db.Dialect().Parse("insert into t (mrn, parent) values (:a, :b)"))
		answers, err := db.Write(t.Context(), insert.Text, rows)
		if err != nil {
			t.Fatal(err)
		}
		for i, answer := range answers {
			if (answer != nil) != slices.Contains([]int{2, 4, 6}, i) || (answer != nil && strings.Contains(answer.Error(), "CANARY")) {
				t.Errorf("row %d: %v", i, answer)
			}
		}
		db.Want("select mrn from t order by n", "CANARY b c d e")
	})
}

func TestAValueThatMySQLRefusesIsRejectedForGood(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		const point = "\x00\x00\x00\x00\x01\x01\x00\x00\x00" + "0123456789abcdef"
		cases := [][2]string{
			{"json", "{"}, {"json", strings.Repeat("[", 200) + strings.Repeat("]", 200)},
			{"int", "x"}, {"int", "1x"}, {"tinyint", "999"}, {"decimal(3,1)", "x"}, {"bit(1)", "xx"}, {"year", "1800"},
			{"date", "x"}, {"time", "x"}, {"timestamp null", "1900-01-01"}, {"enum('a')", "x"}, {"set('a')", "x"},
			{"char(1)", "xx"}, {"text", "\xff"}, {"text character set latin1", "😀"}, {"geometry", "x"}, {"int check (v > 1)", "1"},
		}
		if !db.IsMariaDB() {
			cases = append(cases, [][2]string{
				{"point srid 4326", point},
				{"json, key ((cast(v as unsigned array)))", `["x"]`},
				{"json, key ((cast(v as unsigned array)))", `[-1]`},
				{"json, key ((cast(v as char(1) array)))", `["xx"]`},
				{"json, key ((cast(v->>'$.a' as unsigned)))", `{"a": "x"}`},
				{"json, key ((cast(v->>'$.a' as char(1))))", `{"a": "xx"}`},
				{"json, g int as (v->'$.a') stored", `{"a": "x"}`},
			}...)
		}
		for _, c := range cases {
			db.Run("drop table if exists t", "create table t (v "+c[0]+")")
			answers, err := db.Write(t.Context(), "insert into t (v) values (?)", [][]database.Value{{database.TextValue(c[1])}})
			if err != nil || answers[0] == nil {
				t.Errorf("%.20q in %s: %v, %#v", c[1], c[0], answers, err)
			}
		}
	}, database.MySQL)
}

func TestErrorsNameTheCauseAndNoSecret(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		if _, err := db.All(t.Context(), "select * from absent"); err == nil || !strings.Contains(err.Error(), "absent") {
			t.Error(err)
		}
		wrong := db.Settings
		wrong.URL = strings.Replace(wrong.URL, databasetest.Password, "wrong-Secret", 1)
		wrong.File += ".missing"
		err := wrong.Try(t.Context())
		if err == nil || strings.Contains(err.Error(), "Secret") || !strings.Contains(err.Error(), db.Pick("password", "Access denied", "does not exist")) {
			t.Error(err)
		}
	})
}

func TestTLSChecksTheServer(t *testing.T) {
	t.Parallel()
	for _, dialect := range []database.Dialect{database.Postgres, database.MySQL} {
		t.Run(string(dialect), func(t *testing.T) {
			t.Parallel()
			files := connectortest.TLS(t)
			server := databasetest.NewServer(t, dialect)
			plain := server.New(t).Settings
			secure := plain
			secure.UseTLS, secure.TLS.CA = true, files.CA
			if secure.Try(t.Context()) == nil {
				t.Fatal("a server without TLS was used in the clear")
			}
			server.UseTLS(t, connectortest.Must(os.ReadFile(files.Cert)), connectortest.Must(os.ReadFile(files.Key)))
			if err := secure.Try(t.Context()); err != nil {
				t.Fatal(err)
			}
			secure.TLS.CA = connectortest.TLS(t).CA
			plain.URL += map[database.Dialect]string{database.Postgres: "?sslmode=require", database.MySQL: "?tls=skip-verify"}[dialect]
			for _, s := range []database.Settings{secure, plain} {
				if err := s.Try(t.Context()); err == nil || !strings.Contains(err.Error(), "certificate") {
					t.Errorf("a certificate that nobody trusts: %v", err)
				}
			}
		})
	}
}

// Open connects to nothing.
func TestURLsOffLoopbackNeedTLS(t *testing.T) {
	for url, cleartext := range map[string]bool{
		"postgres://u:p@db.example/app":                            true,
		"postgres://u:p@db.example/app?sslmode=prefer":             true,
		"postgres://u:p@127.0.0.1/app?host=db.example":             true,
		"postgres://u:p@127.0.0.1,db.example/app":                  true,
		"postgres://u:p@db.example/app?sslmode=require":            false,
		"postgres://u:p@localhost/app":                             false,
		"mysql://u:p@db.example/app?tls=preferred":                 true,
		"mysql://u:p%40@db.example/app?tls=true":                   false,
		"mysql://u:p@[::1]/app":                                    false,
		"sqlserver://u:p@db.example?database=app":                  true,
		"sqlserver://u:p@db.example?database=app&encrypt=true":     false,
		"sqlserver://u:p@127.0.0.1:1433?database=app":              false,
		"sqlserver://u:p@127.0.0.1?failoverpartner=second.example": true,
	} {
		dialect, _, _ := strings.Cut(url, ":")
		db, err := database.Settings{Dialect: database.Dialect(dialect), URL: url}.Open()
		if errors.Is(err, database.ErrCleartext) != cleartext || (err != nil && !cleartext) {
			t.Errorf("%s: %v", url, err)
		}
		if err == nil {
			db.Close()
		}
	}
	for _, dialect := range []database.Dialect{database.Postgres, database.MySQL, database.SQLServer} {
		_, err := database.Settings{Dialect: dialect, URL: fmt.Sprint(dialect, "://u:Secret%zz/x@127.0.0.1/app")}.Open()
		if err == nil || strings.Contains(err.Error(), "Secret") {
			t.Errorf("%s: %v", dialect, err)
		}
	}
}

func TestSQLitePathMayHoldAnyCharacter(t *testing.T) {
	file := filepath.Join(t.TempDir(), "a b?c#d%20.db")
	if err := errors.Join(os.WriteFile(file, nil, 0o600), database.Settings{Dialect: database.SQLite, File: file}.Try(t.Context())); err != nil {
		t.Fatal(err)
	}
}
