package sql

import (
	"strings"
	"testing"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/connector"
	ct "ebb/engine/connector/connectortest"
)

func TestBytesThatAreNotBase64FailTheirDelivery(t *testing.T) {
	db := databasetest.New(t, database.Postgres)
	db.Run("create table scans (id int, b bytea, j jsonb)")
	statement := ct.Must(db.Dialect().Parse("insert into scans values (:id, :b, :j)"))
	settings := DestinationSettings{Database: db.Settings, Statement: statement, Timeout: connector.DefaultTimeout}
	d := ct.Must(settings.Open(connector.DestinationOptions{Name: "rows"}))
	defer d.Close()
	outcomes := ct.Send(t, d,
		`{"b": {"base64": "!!"}, "j": null}`,
		`{"b": {"base64": 12}, "j": null}`,
		`{"b": {"base64": "AP8", "text": true}, "j": null}`,
		`{"b": {"base64": "AP8K"}, "j": {"base64": "!!"}, "unused": {"base64": "!!"}}`)
	ct.WantStatuses(t, outcomes, connector.Rejected, connector.Rejected, connector.Rejected, connector.Delivered)
	if o := outcomes[0]; o.Code != "bad-base64" || !strings.Contains(o.Text, ":b ") {
		t.Errorf("%+v", o)
	}
	db.Want("select id, encode(b, 'hex'), j->>'base64' from scans", "4|00ff0a|!!")
}
