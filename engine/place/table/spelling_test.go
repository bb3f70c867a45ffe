package table_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/deletion"
	"ebb/engine/enginetest"
	"ebb/engine/search"
	"ebb/engine/status"
	"ebb/engine/sweep"
)

const someUUID, otherUUID = "aaaaaaaa-1111-4111-8111-111111111111", "bbbbbbbb-1111-4111-8111-111111111111"

func where(field, value string) search.Selector {
	return search.Selector{Where: search.Where{{Field: field, Value: value}}}
}

func TestEverySpellingOfAValueReachesRowsAndTheirArchivedCopies(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		type column struct{ sqlType, stored, typed string }
		var columns []column
		uuid := db.Pick("uuid", db.PickServer("uuid", "char(36)"), "uuid")
		for _, c := range []column{
			{uuid, "'" + someUUID + "'", strings.ToUpper(someUUID)},
			{uuid, "'" + someUUID + "'", "{" + strings.ReplaceAll(someUUID, "-", "") + "}"},
			{"char(36)", "'" + strings.ToUpper(someUUID) + "'", someUUID},
			{db.Pick("smallint", "int(5) zerofill", "integer"), "7", "+007"},
			{"decimal(10,2)", "7.5", "07.500"},
			{db.Pick("char(8)", "char(8)", ""), "'ann'", "ann     "},
			{db.Pick("bytea", "varbinary(8)", "blob"), db.Pick(`'\xabcd'`, "x'abcd'", "x'abcd'"), "0xABCD"},
			{db.Pick("timestamp", "datetime", ""), "'2020-01-02 03:04:05'", "2020-01-02T09:04:05.000Z"},
			{db.Pick("timestamptz", "timestamp null", ""), "'2020-01-02 03:04:05'", "2020-01-02 03:04:05"},
			{db.Pick("time", "time", ""), "'09:30:00'", "9:30"},
			{db.Pick("inet", db.PickServer("inet6", ""), ""), "'2001:db8::1'", "2001:DB8:0::1"},
			{db.Pick("boolean", "", ""), "true", "t"},
		} {
			if c.sqlType != "" {
				columns = append(columns, c)
			}
		}
		r := newRig(t, db, "")
		fields, selectors := "", []search.Selector{where("createdAt", "2020-01-02 03:04:05")}
		for i, c := range columns {
			db.Run(fmt.Sprintf("alter table sessions add c%d %s", i, c.sqlType))
			fields += fmt.Sprintf("c%d: c%[1]d, ", i)
			selectors = append(selectors, where(fmt.Sprint("c", i), c.typed))
		}
		// The servers read a time with no zone in this one.
		r.set("timezone: America/Chicago\n" + archiving + strings.Replace(sessions, "fields: { ", "fields: { "+fields, 1))
		r.Open()
		r.add("1, '7', 'a', '2019-01-01'")
		for i, selector := range selectors {
			r.add("2, 'u', 'b', "+old, "3, 'u', 'b', "+old)
			db.Run("update sessions set legal_hold = true where id = 3")
			if i > 0 {
				db.Run(fmt.Sprintf("update sessions set c%d = %s where id > 1", i-1, columns[i-1].stored))
			}
			want(t, r.sweep(accept), `"held":1`)
			db.Run("update sessions set legal_hold = false")

			t.Log(selector)
			hold := r.hold(selector)
			want(t, hold, `"archivedRows":1`)
			want(t, r.purge(search.Selector{Tenant: "b"}), `"complete":false`, `"deleted":0,"held":2`)
			enginetest.Must(r.ReleaseHold(t.Context(), deletion.ReleaseRequest{ID: hold.ID, Reason: "over"}))
			want(t, gjson.Get(r.export(selector)["manifest.json"], "[complete,places.#(found=1)#.name]").Value(),
				"true", "sessions", "archives")
			result := r.purge(selector)
			want(t, result.Complete, "true")
			want(t, answerOf(result, "archives"), `"erased":1`)
			r.wantIDs("")
		}
		// Text has one spelling.
		for _, other := range []string{"007", "7.0"} {
			want(t, r.purge(user(other)), `"complete":true`, `"matched":false`)
		}
		want(t, len(r.archived()), "1")
	})
}

func TestATenantInAnotherSpellingHasItsPeriodAndItsHolds(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		held, slow := strings.ToUpper(someUUID), strings.ToUpper(otherUUID)
		keeping := strings.Replace(archiving, "./archive", "./archive, keep: 1h", 1)
		r := newRig(t, db, keeping+strings.Replace(sessions, "slow: 50y", slow+": 50y, "+otherUUID+": 1d", 1))
		db.Run("alter table sessions " + db.Pick("alter org type uuid using org::uuid", "modify org "+db.PickServer("uuid", "char(36)"), ""))
		r.add("1, 'ann', '"+held+"', "+old, "2, 'bob', '"+slow+"', "+old)
		r.Open()
		want(t, r.sweep(accept), `"deleted":1`)
		r.wantIDs("2")
		policy := enginetest.Must(r.Policy(t.Context(), status.PolicyRequest{Tenant: otherUUID}))
		want(t, policy, `"stored":1`, `"overdue":0`)

		r.hold(search.Selector{Tenant: held})
		r.Close()
		r.Open().Advance(2 * time.Hour)
		r.sweep(sweep.RetentionRequest{})
		want(t, len(r.archived()), "1")
		want(t, r.purge(search.Selector{Tenant: slow}), `"complete":true`)
		r.wantIDs("")
	}, database.Postgres, database.MySQL)
}

func TestWithoutItsTableAnArchivedValueInAnotherSpellingIsInDoubt(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, archiving+strings.Replace(sessions, "fields: { ", "fields: { id: id, ", 1),
			"events", "format: json\nfields: { id: id, org: org }\ntenant: org")
		r.add("7, 'ann', 'a', "+old, "8, 'ann', 'a', "+old)
		r.Open()
		r.sweep(accept)
		r.set(archiving)
		want(t, answerOf(r.purge(where("id", "007")), "archives"), `"erased":0`, `"unsearched":1`)
		r.hold(where("id", "007"))
		want(t, answerOf(r.purge(search.Selector{Tenant: "a"}), "archives"), `"erased":1`, `"held":1`)
	}, database.SQLite)
}

func TestAnArchivedRowWithoutAFieldsColumnIsInDoubt(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		withField := func(field string) string { return archiving + strings.Replace(sessions, "user: user_id, ", field, 1) }
		r := newRig(t, db, withField(""))
		r.add("1, 'ann', 'a', " + old)
		r.Open()
		r.sweep(accept)
		r.set(withField("user: user_id, "))
		r.add("2, 'bob', 'a', " + old)
		r.sweep(accept)
		hold := r.hold(user("ann"))
		want(t, hold, `"archivedRows":1`)

		db.Run("alter table sessions rename column user_id to person")
		r.set(withField("user: person, "))
		r.sweep(accept)
		want(t, gjson.Get(r.export(user("bob"))["manifest.json"], `[complete,places.#(name="archives")]`).Value(),
			"false", `"found":1`, `"unsearched":1`)
		result := r.purge(search.Selector{Tenant: "a"})
		want(t, result.Complete, "false")
		want(t, answerOf(result, "archives"), `"erased":1`, `"held":1`)
		enginetest.Must(r.ReleaseHold(t.Context(), deletion.ReleaseRequest{ID: hold.ID, Reason: "over"}))

		r.set(withField("person: person, "))
		r.sweep(accept)
		result = r.purge(where("person", "ann"))
		want(t, result.Complete, "false")
		want(t, answerOf(result, "archives"), `"unsearched":1`, "without the field's column")
		want(t, r.purge(search.Selector{Tenant: "a"}), `"complete":true`)
		want(t, len(r.archived()), "0")
	})
}
