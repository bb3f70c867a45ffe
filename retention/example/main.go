// Example uses retention and archive as a library, over a store that is not
// Ebb's own. Run it with `go run ./retention/example`.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"filippo.io/age"

	"ebb/archive"
	"ebb/retention"
	"ebb/retention/memstore"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "archives")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	key := archive.Key{ID: "example", Identity: identity}

	now := time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
	store := new(memstore.Store)
	add := func(days int, body string) uint64 {
		at := now.AddDate(0, 0, -days)
		return store.Add(archive.Row{Channel: "notes", Status: string(retention.Stored), Received: at, LastActive: at, Body: []byte(body)})
	}
	add(1, "from yesterday")
	add(10, "from last week")
	add(100, "from the winter")
	store.Hold(add(200, "under dispute"))

	report, err := retention.Sweep(ctx, store, retention.Options{
		Channels: []retention.Channel{{
			Name: "notes",
			Rule: retention.Rule{Block: true, Content: 7 * retention.Day, Metadata: 90 * retention.Day},
		}},
		Archive: &retention.Archive{Dir: dir, Key: func() archive.Key { return key }},
		Now:     now,
	})
	if err != nil {
		return err
	}
	if err := report.WriteText(os.Stdout); err != nil {
		return err
	}

	files, err := archive.Files(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		for row, err := range archive.Scan(file, []archive.Key{key}, archive.Whole) {
			if err != nil {
				return err
			}
			fmt.Printf("archived message %d: %s\n", row.ID, row.Body)
		}
	}
	return nil
}
