package table_test

import (
	"strings"
	"testing"

	"ebb/engine/connection/databasetest"
	"ebb/engine/deletion"
	"ebb/engine/enginetest"
	"ebb/engine/search"
	"ebb/engine/sweep"
)

func TestOnlyFalseOrNullInAHoldColumnLetsARowGo(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, strings.Replace(sessions, "path: legal_hold", "path: note", 1))
		db.Run("insert into sessions (id, note) values (1, ''), (2, 'no'), (3, ' '), (4, 'N'), (5, 'true'), (6, 'FALSE'), (7, '0'), (8, null)",
			"update sessions set created_at = "+old)
		r.Open()
		want(t, r.sweep(accept), `"held":5`, `"deleted":3`)
		r.wantIDs("1 2 3 4 5")
	})
}

func TestDigitsThatMayNotBeMillisecondsAreNoTime(t *testing.T) {
	for _, column := range []string{"text", "bigint"} {
		t.Run(column, func(t *testing.T) {
			databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
				r := newRig(t, db, strings.Replace(sessions, "path: created_at", "path: at", 1))
				db.Run("alter table sessions add column at "+column, "insert into sessions (id, at) values (1, '202701011200'), (2, '20200101'), "+
					"(3, '20200101120000'), (4, '1600000000'), (5, '270131120000'), (6, '86400001'), (7, '1600000000000')")
				r.Open()
				want(t, r.sweep(accept), `"unreadable":6`, `"deleted":1`)
				r.wantIDs("1 2 3 4 5 6")
			})
		})
	}
}

func TestADeletionChangesNoHeldRow(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, sessions+"  - { name: cases, connection: app, table: cases, key: id, children: [{ table: papers, column: case_id }],\n"+
			"      fields: { user: owner, kept: { path: kept, type: bool } }, retention: { after: forever, hold: kept } }\n")
		const link = "s bigint, foreign key (s) references sessions (id) on delete set null)"
		db.Run("create table cases (id bigint primary key, owner varchar(40), kept boolean, "+link, "create table papers (case_id bigint, "+link,
			"insert into sessions (id, org, created_at) select n, 'acme', "+old+" from "+db.Numbers(5),
			"insert into cases values (1, 'ann', true, 1), (2, 'bob', false, 2), (3, 'cy', false, 3)", "insert into papers values (1, 4), (3, 5)")
		r.Open()
		hold := r.hold(user("bob"))
		want(t, r.sweep(sweep.RetentionRequest{Accept: true, DryRun: true}), `"deleted":2`, `"referenced":3`)
		want(t, r.sweep(accept), `"deleted":2`, `"referenced":3`)
		want(t, r.purge(search.Selector{Tenant: "acme"}), `"complete":false`, "2 left: their deletion would change held rows of ", ".papers")
		r.wantIDs("1 2 4")
		db.Want("select s from cases where s is not null order by s", "1 2")

		enginetest.Must(r.ReleaseHold(t.Context(), deletion.ReleaseRequest{ID: hold.ID, Reason: "over"}))
		r.sweep(accept)
		r.wantIDs("1 4")
	})
}
