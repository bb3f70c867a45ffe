package archive

import (
	"testing"

	"filippo.io/age"

	"ebb/eventlog/event"
)

func TestATablesRowIsWrittenAsAnyRowIs(t *testing.T) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	w, err := NewWriter(t.Context(), Folder(t.TempDir()), "sessions", "metadata", Key{ID: "dev", Identity: identity})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Remove() })
	for _, text := range []string{"", "acme", `a "b" \ <c>`, "line\nbreak\x00", "Zoë\u2028", "\xff"} {
		row := Row{ID: 1 << 60, Channel: "sessions", Format: TableFormat, Status: "stored", Tenant: text, Size: 2, Body: []byte("{}")}
		short := TableRow{ID: row.ID, Table: row.Channel, Tenant: text, Body: row.Body}
		if text != "" {
			row.Fields = map[string][]string{"org": {text}, "user": {"ann", text}}
			short.Fields = []event.Field{{Name: "org", Values: row.Fields["org"]}, {Name: "user", Values: row.Fields["user"]}}
		}
		if err := w.Add(row); err != nil {
			t.Fatal(err)
		}
		want := string(w.chunk)
		if err := w.AddTableRow(&short); err != nil || string(w.chunk) != want {
			t.Errorf("%v\n got %s\nwant %s", err, w.chunk, want)
		}
	}
}
