package sql

import (
	"strings"
	"testing"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/connector"
	"ebb/engine/connector/connectortest"
)

func TestDestinationBindsAndJudgesEachDelivery(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		var r connectortest.Receiver
		statement := connectortest.Must(db.Dialect().Parse("insert into visits values (:id, :mrn, :ward)"))
		settings := DestinationSettings{Database: db.Settings, Statement: statement, Timeout: connector.DefaultTimeout}
		d := connectortest.Must(settings.Open(connector.DestinationOptions{Name: "rows", Alarm: r.SetAlarm}))
		defer d.Close()
		deliveries := connectortest.Deliveries(
			`{"ward": "A"}`, `{"mrn": "1", "ward": "'); delete from visits; --"}`, `{"mrn": "1", "ward": "B"}`, `{"mrn": "2", "ward": null}`, "MSH|",
		)
		deliveries[3].Meta = map[string]string{"mrn": "not this", "ward": "nor this"}
		deliveries[4].Meta = map[string]string{"mrn": "3", "ward": "C"}
		send := func() (outcomes []connector.Outcome) {
			if err := d.Send(t.Context(), deliveries, func(o []connector.Outcome) error { outcomes = o; return nil }); err != nil {
				t.Fatal(err)
			}
			return outcomes
		}

		connectortest.WantStatuses(t, send(), connector.Rejected, connector.Failed, connector.NotTried, connector.NotTried, connector.NotTried)
		if alarm := r.Alarms()[connector.AlarmUndeliverable]; !strings.Contains(alarm, "visits") {
			t.Fatalf("the alarm for a missing table is %q", alarm)
		}

		db.Run("create table visits (id int, mrn varchar(9) unique, ward text)")
		outcomes := send()
		connectortest.WantStatuses(t, outcomes, connector.Rejected, connector.Delivered, connector.Rejected, connector.Delivered, connector.Delivered)
		if !strings.Contains(outcomes[0].Text, ":mrn") || len(r.Alarms()) > 0 {
			t.Fatal(outcomes[0].Text, r.Alarms())
		}
		db.Want("select * from visits order by id", "2|1|'); delete from visits; -- 4|2|NULL 5|3|C")
	})
}

func TestWhatPostgresGivesGoesBackIntoItUnchanged(t *testing.T) {
	db := databasetest.New(t, database.Postgres)
	db.Run("create table origin (id int, j jsonb, day date, at timestamptz)", "create table copy (like origin)",
		`insert into origin values (1, '"123"', '0044-03-15 BC', '0001-12-31 12:00+00 BC'), (2, '"text"', 'infinity', '-infinity'),
			(3, '{"base64": "AP8K"}', '2024-03-01', '2024-03-01 12:00+01'), (4, '123', null, null), (5, '[1, "a"]', null, null),
			(6, '{"a": 1}', null, null)`)
	pool := connectortest.Must(db.Settings.Open())
	defer pool.Close()
	query := connectortest.Must(db.Dialect().Parse("select * from origin where id < 6"))
	bodies := []string{`{"id": 6, "j": "{\"a\":1}", "day": null, "at": null}`}
	for _, row := range connectortest.Must(pool.Lookup(t.Context(), query, nil, true)) {
		bodies = append(bodies, string(row))
	}
	statement := connectortest.Must(db.Dialect().Parse("insert into copy values (:id, :j, :day, :at)"))
	settings := DestinationSettings{Database: db.Settings, Statement: statement, Timeout: connector.DefaultTimeout}
	d := connectortest.Must(settings.Open(connector.DestinationOptions{Name: "rows"}))
	defer d.Close()
	if err := d.Send(t.Context(), connectortest.Deliveries(bodies...), func([]connector.Outcome) error { return nil }); err != nil {
		t.Fatal(err)
	}
	db.Want("select id from (select * from origin intersect select * from copy) same order by id", "1 2 3 4 5 6")
}
