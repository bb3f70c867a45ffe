package rows

import (
	"strings"
	"testing"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/connector/connectortest"
)

var byID = Spec{Table: "t", Key: []string{"id"}}

// newUser makes a user that may read and delete the rows of t, and returns its name and the database as it sees it.
func newUser(db *databasetest.Database) (string, *databasetest.Database) {
	user := "user" + db.Name
	db.Run("create user "+user+" identified by '"+databasetest.Password+"'", "grant select, delete on t to "+user)
	limited := *db
	limited.Settings.URL = strings.Replace(db.Settings.URL, "//ebb:", "//"+user+":", 1)
	return user, &limited
}

// addFarCascade makes the table t, and another database with a row that would go with t's. It returns that database.
func addFarCascade(db *databasetest.Database) string {
	other := "other" + db.Name
	db.Run("create table t (id int primary key)", "insert into t values (1)", "create database "+other,
		"create table "+other+".notes (t int, constraint far foreign key (t) references "+db.Name+".t (id) on delete cascade)",
		"insert into "+other+".notes values (1)")
	return other
}

func wantNoDeletion(t *testing.T, db *databasetest.Database, cause string) {
	t.Helper()
	table := open(t, db, byID)
	wantError(t, table.CheckDeletable(t.Context()), cause)
	_, err := table.Delete(t.Context(), keys(t, table), false, always)
	wantError(t, err, cause)
	db.Want("select id from t", "1")
}

func TestACascadeIntoAnotherDatabaseStopsATable(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		other := addFarCascade(db)
		user, limited := newUser(db)
		db.Run("grant all on " + db.Name + ".* to " + user)
		wantNoDeletion(t, limited, "GRANT REFERENCES ON *.*")

		// This leaves in the pool a connection that is older than the grant, and will never have the right.
		if err := limited.Settings.Try(t.Context()); err != nil {
			t.Fatal(err)
		}
		db.Run("grant references on *.* to " + user)
		wantNoDeletion(t, limited, other+".notes, by its foreign key far")

		db.Run("drop database " + other)
		table := open(t, limited, byID)
		connectortest.Must(table.Delete(t.Context(), keys(t, table), false, always))
		db.Want("select count(*) from t", "0")
	}, database.MySQL)
}

func TestARoleShowsForeignKeysOnlyWhileItIsActive(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		addFarCascade(db)
		user, limited := newUser(db)
		role := "role" + db.Name
		db.Run("create role "+role, "grant references on *.* to "+role, "grant "+role+" to "+user)
		wantNoDeletion(t, limited, "GRANT REFERENCES ON *.*")
		db.Run("set default role " + role + db.PickServer(" for ", " to ") + user)
		wantNoDeletion(t, limited, "foreign key far")
	}, database.MySQL)
}

func TestARightThatIsRevokedForOneDatabaseStopsATable(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		if db.IsMariaDB() {
			return // it cannot revoke a part of a right
		}
		other := addFarCascade(db)
		user, limited := newUser(db)
		db.Run("set global partial_revokes = on", "grant references on *.* to "+user, "revoke references on mysql.* from "+user)
		wantNoDeletion(t, limited, "foreign key far")
		db.Run("revoke references on " + other + ".* from " + user)
		wantNoDeletion(t, limited, "GRANT REFERENCES ON `"+other+"`.*")
	}, database.MySQL)
}

func TestATriggerIsNamedOrSaidToBeHidden(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table t (id int primary key)", "create table copies (id int)",
			"create trigger copying before delete on t for each row insert into copies values (old.id)")
		user, limited := newUser(db)
		wantWarning := func(want string) {
			t.Helper()
			if got := open(t, limited, byID).TriggerWarnings(); len(got) != 1 || !strings.Contains(got[0], want) {
				t.Fatalf("got %q, want one warning with %q", got, want)
			}
		}
		db.Run("grant references on *.* to " + user)
		wantWarning(db.PickServer("the trigger copying", "lacks the right TRIGGER"))
		for _, scope := range []string{"t", db.Name + ".*", "*.*"} {
			db.Run("grant trigger on " + scope + " to " + user)
			wantWarning("the trigger copying")
			db.Run("revoke trigger on " + scope + " from " + user)
		}
	}, database.MySQL)
}

func TestEachTypeOfMySQLComesBackExact(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		for _, c := range []struct{ column, value string }{
			{"json", `'{"b": [1, 1.0, 18446744073709551615, null], "a": "é😀\\u0000"}'`},
			{"json", `'null'`},
			{"json", `'"text"'`},
			{"json", `json_array(0.1e0 + 0.2e0, 1e300)`},
			{"json", `json_array(0.9999999999999999e0, 13.412345678901234e0, 1.2345678901234567e-30, 974.5904255319149e0)`},
			{"json", `json_object('price', 1.50)`},
			{"json", `json_object('price', 12345678901234567890.123456789)`},
			{"json", `json_object('at', timestamp '2024-01-02 03:04:05')`},
			{"json", `json_object('a "b".\\\\é', json_array(1, json_object('', 2.50)), 'c', 100000000000000000000)`},
			{"json", `json_extract(json_array(1.50), '$[0]')`},
			{"bit(1)", "1"},
			{"bit(64)", "18446744073709551615"},
			{"decimal(65,30)", "-12345678901234567890123456789012345.123456789012345678901234567890"},
			{"decimal(6,2) zerofill", "1.5"},
			{"int(6) zerofill", "7"},
			{"float", "16777217"},
			{"float", "3.4028234e38"},
			{"float", "7.038530691851209e-26"},
			{"float(7,3)", "1.234"},
			{"double", "1.7976931348623157e308"},
			{"time(6)", "'-838:59:58.999999'"},
			{"time", "'00:00:00'"},
			{"year", "0"},
			{"year", "2155"},
			{"date", "'2024-00-00'"},
			{"datetime(6)", "'9999-12-31 23:59:59.999999'"},
			{"timestamp(3) null", "'0000-00-00'"},
			{"timestamp null default current_timestamp on update current_timestamp", "'2020-01-02 03:04:05'"},
			{"int default (id + 1)", "9"},
			{"int as (id + 1) virtual invisible", "default"},
			{"set('a','b')", "'a,b'"},
			{"enum('2','1')", "'1'"},
			{"binary(4)", "x'ff'"},
			{"varchar(4) character set latin1", "'é'"},
			{"varchar(4) collate utf8mb4_bin", "'😀 '"},
			{"geometry", "st_geomfromtext('point(1 2)', 4326)"},
		} {
			t.Run(c.column, func(t *testing.T) {
				db.Run("drop table if exists t", "create table t (id int primary key, v "+c.column+")")
				db.Begin("set sql_mode = ''", "insert into t (id, v) values (1, "+c.value+")")()
				const everything = "select v, hex(concat(v)) from t"
				before := db.Rows(everything)[0]
				table := open(t, db, byID)
				family := connectortest.Must(table.Delete(t.Context(), keys(t, table), true, always))[0]
				archived := table.Encoder().Append(nil, family)
				if _, err := table.Restore(t.Context(), [][]byte{archived}); err != nil {
					t.Fatalf("%s: %#v", archived, err)
				}
				if after := db.Rows(everything)[0]; after != before {
					t.Errorf("%q came back as %q", before, after)
				}
			})
		}
	}, database.MySQL)
}
