package engine

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"testing"
	"time"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/channel"
	"ebb/engine/purge"
	"ebb/engine/query"
	"ebb/engine/records"
	"ebb/engine/search"
	"ebb/eventlog"
)

// A golden file is a project as one release left it: its settings, a master key
// made for it, its data folder, archives and a backup, and each message as it then read.
func goldenPath(format int) string { return fmt.Sprintf("testdata/format-%d.tar.gz", format) }

func TestTheDataFolderOfEachFormatStillOpens(t *testing.T) {
	t.Parallel()
	for format := 1; format <= eventlog.Format; format++ {
		s := unpackGolden(t, format)
		_, err := Migrate(t.Context(), s.dir, false, s.options())
		s.must(err)
		s.wantGolden()
		s.remove(projectionsFile)
		s.wantGolden()
		if format >= 2 {
			s.wantFormat2()
		}

		restored := s.twin(t, false)
		_, err = restored.restore(s.read("store.backup"), nil)
		s.must(err)
		restored.wantGolden()

		s.deliver()
		if got := string(s.read("out/adt/9-1.hl7")); got != specimenMessage("north", "M9", 0) {
			t.Errorf("the pending message was delivered as %q", got)
		}
	}
}

func (s *specimen) wantGolden() {
	s.Helper()
	var then map[uint64]map[string]json.RawMessage
	s.must(json.Unmarshal(s.read("messages.json"), &then))
	now := s.messages()
	if len(now) != len(then) || len(then) < 6 {
		s.Fatalf("%d messages, of %d", len(now), len(then))
	}
	for id, want := range map[uint64][2]string{
		1: {"delivered", specimenMessage("north", "M1", 0)}, 2: {"delivered", specimenMessage("south", "M2", 0)},
		3: {"failed", specimenMessage("north", "BAD", 0)}, 4: {"delivered", ""},
		8: {"stored", `{"id":"n1","dealer":"east","v":2}`}, 9: {"pending", specimenMessage("north", "M9", 0)},
	} {
		var row archive.Row
		s.must(json.Unmarshal([]byte(now[id]), &row))
		if row.Status != want[0] || string(row.Body) != want[1] {
			s.Errorf("message %d is %s, with body %q", id, row.Status, row.Body)
		}
	}
	// A later release may say more about a message, but nothing else.
	for id := range then {
		var fields map[string]json.RawMessage
		s.must(json.Unmarshal([]byte(now[id]), &fields))
		for name, value := range then[id] {
			if !bytes.Equal(fields[name], value) {
				s.Errorf("message %d has %s %s, and had %s", id, name, fields[name], value)
			}
		}
	}
	shown, err := s.e.Service.Show(s.Context(), access.System(), query.ShowRequest{ID: 2})
	s.must(err)
	record, err := s.e.Service.GetRecord(s.Context(), access.System(), records.RecordRequest{Channel: "notes", Key: "n1"})
	s.must(err)
	if !shown.Message.Held || record.ID != 8 || !s.e.store.WasPurged(10) {
		s.Errorf("message 2 is held: %v; the record is message %d; 10 was purged: %v", shown.Message.Held, record.ID, s.e.store.WasPurged(10))
	}
	s.wantSound()
}

// addFormat2 stores what format 1 could not: a lookup, an answer, a message handed to another channel, and a closed tenant.
func (s *specimen) addFormat2() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, `{"to":%q}`, r.Method) }))
	defer server.Close()
	s.close()
	s.write("channels/calls/channel.yaml", fmt.Appendf(nil, specimenFields+`lookups: { names: { http: { url: "%s/{mrn}" } } }
transform: ./transform.js
destinations: [{ name: web, response: ./response.js, http: { url: %[1]q } }, { channel: handed }]
`, server.URL))
	s.write("channels/calls/transform.js", []byte(`export default async (msg, ctx) => { await ctx.lookup("names", ctx.meta.mrn); return msg }`))
	s.write("channels/calls/response.js", []byte(`export default (answer, ctx) => { ctx.meta.to = JSON.parse(answer.body).to }`))
	s.write("channels/handed/channel.yaml", []byte(specimenFields))
	switchADT := func(action channel.ChannelAction) {
		_, err := s.open().Service.Channel(s.Context(), access.System(), channel.ChannelRequest{Channel: "adt", Action: action})
		s.must(err)
	}
	switchADT(channel.Pause)
	s.send("calls", specimenMessage("north", "C1", 0))
	// The second run takes what the first handed over.
	s.deliver()
	s.deliver()
	switchADT(channel.Resume)
	_, err := s.e.Service.Purge(s.Context(), access.System(), purge.PurgeRequest{Selector: search.Selector{Tenant: "left"}, Reason: "asked", Yes: true, Close: true})
	s.must(err)
}

func (s *specimen) wantFormat2() {
	s.Helper()
	ids := slices.Sorted(maps.Keys(s.messages()))
	if len(ids) != 8 {
		s.Fatalf("messages %v", ids)
	}
	called, err := s.e.Service.Show(s.Context(), access.System(), query.ShowRequest{ID: ids[6], Content: true})
	s.must(err)
	text, err := json.Marshal(called)
	s.must(err)
	if !bytes.Contains(text, []byte("GET")) || called.Deliveries[0].Answer == nil || called.Deliveries[0].Answer.Body != `{"to":"POST"}` {
		s.Errorf("the lookup or the answer is missing from %s", text)
	}
	closed, err := s.e.Service.ClosedTenants(s.Context(), access.System(), access.None{})
	s.must(err)
	receipts, err := s.e.Service.Receipts(s.Context(), access.System(), access.None{})
	s.must(err)
	if len(closed.Tenants) != 1 || len(receipts.Receipts) != 2 {
		s.Fatalf("%+v, %+v", closed, receipts)
	}
	_, err = s.e.Service.Receipt(s.Context(), access.System(), purge.ReceiptRequest{ID: receipts.Receipts[1].ID})
	s.must(err)
}

func unpackGolden(t *testing.T, format int) *specimen {
	s := &specimen{T: t, dir: t.TempDir()}
	t.Cleanup(s.close)
	packed, err := os.ReadFile(goldenPath(format))
	s.must(err)
	plain, err := gzip.NewReader(bytes.NewReader(packed))
	s.must(err)
	var made time.Time
	for files := tar.NewReader(plain); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			// The clock goes on from when the files were made, whatever today's date is.
			s.ahead = time.Until(made) + time.Minute
			return s
		}
		if s.must(err); header.Typeflag == tar.TypeReg {
			data, err := io.ReadAll(files)
			s.must(err)
			s.write(header.Name, data)
			if header.ModTime.After(made) {
				made = header.ModTime
			}
		}
	}
}

// TestMakeTheGoldenFolder writes the file for a new format. It never replaces one.
func TestMakeTheGoldenFolder(t *testing.T) {
	if _, err := os.Stat(goldenPath(eventlog.Format)); err == nil || os.Getenv("EBB_MAKE_GOLDEN") == "" {
		t.Skip("set EBB_MAKE_GOLDEN=1 once, when the format is raised")
	}
	s := newSpecimen(t).fill()
	s.sweepAfter(3)
	s.close()
	s.ahead = 0
	// Ending in small messages leaves little in the block that compaction keeps.
	for i, cut := 0, uint64(0); cut == 0; i++ {
		padding := 8 << 10
		if i < 5 {
			padding = 1 << 20
		}
		s.send("kept", specimenMessage("bulk", fmt.Sprint("B", i), padding))
		cut, _ = s.e.log.NextCut(0)
	}
	s.purge(search.Selector{Tenant: "bulk"})
	if cut, err := s.e.Service.CompactStep(t.Context(), s.e.log.Landed()); err != nil || cut == 0 {
		t.Fatalf("compaction: %d, %v", cut, err)
	}
	s.addFormat2()
	messages := map[uint64]json.RawMessage{}
	for id, text := range s.messages() {
		messages[id] = json.RawMessage(text)
	}
	text, err := json.Marshal(messages)
	s.must(err)
	s.write("messages.json", text)
	s.write("store.backup", s.backup())
	// The keys made ahead are random, and so would not compress.
	head := s.e.store.Head()
	s.must(errors.Join(s.e.log.Keys.Discard(head.NextID), s.e.log.Keys.Discard(head.NextSlot)))
	s.close()
	s.remove("out")

	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	files := tar.NewWriter(zipped)
	s.must(errors.Join(files.AddFS(os.DirFS(s.dir)), files.Close(), zipped.Close()))
	s.must(errors.Join(os.MkdirAll("testdata", 0o755), os.WriteFile(goldenPath(eventlog.Format), packed.Bytes(), 0o644)))
}
