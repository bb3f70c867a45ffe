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
