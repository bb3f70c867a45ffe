package cli

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"ebb/engine/place"
	"ebb/engine/purge"
	"ebb/engine/search"
	"ebb/engine/status"
	"ebb/eventlog/audit"
	"ebb/retention"
)

func TestUsersTextStaysText(t *testing.T) {
	for text, want := range map[string]string{
		`Møller|^~\& "x"`:  `Møller|^~\& "x"`,
		"a\nb\tc\r":        `a\nb\tc\r`,
		"\x1b[2J\u009b2J":  `\x1b[2J\u009b2J`,
		"M\xf8ller\xff":    `M\xf8ller\xff`,
		"\u202egnp.exe":    `\u202egnp.exe`,
		"line\u2028\ufffd": "line\\u2028\ufffd",
	} {
		if got := plain(text); got != want {
			t.Errorf("plain(%q) = %q, want %q", text, got, want)
		}
	}
	var b strings.Builder
	table := newTable(&b, "A", "B")
	table.row("x\ty\n", "")
	table.end()
	writeBlock(&b, "> ", "MSH|\rPID|\x1b\r\n")
	if want := "A       B\nx\\ty\\n  -\n> MSH|\n> PID|\\x1b\n"; b.String() != want {
		t.Errorf("got %q, want %q", b.String(), want)
	}
	if got, want := markdownText("<b>|[x]\n"), `\<b\>\|\[x\]\\n`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, want := shellWord("it's $HOME"), `'it'\''s $HOME'`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLogLines(t *testing.T) {
	at := time.Date(2026, 11, 7, 13, 0, 0, 0, time.FixedZone("", 3600))
	for asJSON, want := range map[bool]string{
		false: "2026-11-07T12:00:00.000Z WARN  retention: purged a=1 errors=0 channel=a error=\"x\\ny\"\n",
		true:  `{"time":"2026-11-07T12:00:00.000Z","level":"WARN","msg":"retention: purged a=1 errors=0","channel":"a","error":"x\ny"}` + "\n",
	} {
		var b bytes.Buffer
		record := slog.NewRecord(at, slog.LevelWarn, "retention: purged a=1 errors=0", 0)
		record.Add("error", "x\ny")
		err := newLogger(&b, slog.LevelInfo, asJSON).With("channel", "a").Handler().Handle(context.Background(), record)
		if err != nil || b.String() != want {
			t.Errorf("got %q (%v), want %q", b.String(), err, want)
		}
	}
}

func TestJSONCannotActOnATerminal(t *testing.T) {
	var out strings.Builder
	_, err := plainJSON{&out}.Write([]byte("\"ø\u009b\x7f\u202e\U000e0001\"\n"))
	if want := `"ø\u009b\u007f\u202e\udb40\udc01"` + "\n"; err != nil || out.String() != want {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestRowsAreNotCalledMessages(t *testing.T) {
	var out strings.Builder
	places := []audit.Place{{Name: "sessions", Kind: "table", Erased: 64}}
	writeReceipts(&out, purge.ReceiptsResult{Receipts: []purge.ReceiptSummary{{Deleted: 62, ArchivedRows: 61, Places: places}}})
	writeGaps(&out, []search.Unsearched{{Channel: "sessions", Kind: "table", Count: 1, Cause: "down"}})
	writePolicyText(&out, status.PolicyResult{
		Tenant: "acme", Archive: &status.ArchivePolicy{},
		Channels: []status.ChannelPolicy{{Table: &status.TablePolicy{}, Archived: 7, Lifetime: retention.Period(720 * time.Hour)}},
	})
	for _, want := range []string{"1 message, 64 table rows, 61 archived rows", "the table sessions: down", "7 rows", "kept for 30d at most"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is not in %s", want, &out)
		}
	}
}

func TestALifetimeThatCountsFromAFieldSaysSo(t *testing.T) {
	var out strings.Builder
	rule, year := retention.Rule{Field: "exp"}, retention.Year
	writePolicyText(&out, status.PolicyResult{Archive: &status.ArchivePolicy{Keep: year}, Channels: []status.ChannelPolicy{
		{Rule: rule, Lifetime: year}, {Rule: rule, Lifetime: year, Table: &status.TablePolicy{Referenced: 4}},
	}})
	text := out.String()
	if strings.Contains(text, "at most") || strings.Count(text, "until 365d after the time in its field exp") != 2 ||
		!strings.Contains(text, "4 more past their period") {
		t.Error(text)
	}
}

func TestAPurgeCountsRowsFilesAndSaysWhatItCannotMatch(t *testing.T) {
	var out strings.Builder
	writePurge(&out, purge.PurgeResult{Tally: place.Tally{Deleted: 3, Untied: 9, Places: []audit.Place{
		{Name: "sessions", Kind: "table", Erased: 3, Files: 3, Untied: 2}, {Name: "uploads", Kind: "bucket", Erased: 1},
		{Name: "invoices", Kind: "table", Untied: 7, Notes: []string{place.LacksNote + "the field user"}},
	}}}, "", "")
	for _, want := range []string{
		"3 table rows and 4 files", "2 rows in the table sessions with no tenant",
		"7 rows in the table invoices, which does not have the field user",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is not in %s", want, &out)
		}
	}
}
