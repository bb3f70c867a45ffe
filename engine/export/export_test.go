package export_test

import (
	"archive/zip"
	"bytes"
	"io"
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ebb/engine"
	"ebb/engine/access"
	"ebb/engine/deletion"
	et "ebb/engine/enginetest"
	"ebb/engine/export"
	"ebb/engine/place"
	"ebb/engine/query"
	"ebb/engine/search"
	"ebb/engine/sweep"
	"ebb/eventlog/audit"
)

func unzip(data []byte) *zip.Reader {
	return et.Must(zip.NewReader(bytes.NewReader(data), int64(len(data))))
}

func rezip(files map[string]string) *zip.Reader {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for name, content := range files {
		et.Must(io.WriteString(et.Must(w.Create(name)), content))
	}
	et.Must(0, w.Close())
	return unzip(out.Bytes())
}

func TestAnExportHasOneTenantsCopiesFromEveryLocalPlace(t *testing.T) {
	t.Parallel()
	p := et.New(t, "defaults: { retention: { archive: { dir: ./archive } } }\nfolders: [{ name: cache, dir: ./cache, after: 1y, tenantDirs: true }]",
		"adt", et.ADTFields+"retention: 1d\nsource: { file: { dir: ../../in, minAge: 0s, keepProcessed: true } }").Open()
	p.Put("adt", et.ADT(1, "NORTH", "1"), et.ADT(2, "SOUTH", "2"))
	p.Advance(48 * time.Hour)
	et.Must(p.Retention(t.Context(), sweep.RetentionRequest{}))
	p.Write("in/both.hl7", et.ADT(3, "NORTH", "3")+et.ADT(4, "SOUTH", "4"))
	p.Write("cache/NORTH/a/scan", "CANARY5X")
	p.Write("cache/NORTHERN/scan", "CANARY6X")
	p.StartWith(engine.RunOptions{Once: true})
	north := search.Selector{Tenant: "NORTH"}
	et.Must(p.AddHold(t.Context(), deletion.HoldRequest{Selector: north, Reason: "a case"}))

	var out bytes.Buffer
	et.Must(0, p.Export(t.Context(), export.Request{Selector: north, Reason: "a request"}, &out))
	key := et.Must(audit.ParseKey(et.Must(p.AuditKey(t.Context())).Key))
	if m := et.Must(export.Read(unzip(out.Bytes()), key)); !m.Complete || len(m.Files) != 4 {
		t.Fatalf("%+v", m)
	}
	files := map[string]string{}
	for _, file := range unzip(out.Bytes()).File {
		files[file.Name] = string(et.Must(io.ReadAll(et.Must(file.Open()))))
	}
	for name, canary := range map[string]string{
		"archives.ndjson": "CANARY1X", "store.ndjson": "CANARY3X", "sources/adt/processed.ndjson": "CANARY3X", "folders/cache/NORTH/a/scan": "CANARY5X",
	} {
		if !strings.Contains(files[name], canary) || strings.Count(files[name], "CANARY") != 1 {
			t.Errorf("%s: %s", name, files[name])
		}
	}

	et.Must(export.Read(rezip(files), key))
	for _, name := range []string{"store.ndjson", "manifest.json", "another"} {
		changed := maps.Clone(files)
		changed[name] += " "
		if _, err := export.Read(rezip(changed), key); err == nil {
			t.Errorf("a change to %s verifies", name)
		}
	}
}

func TestTheAuditLogFindsEveryoneWhoseMessagesWereReadInBulk(t *testing.T) {
	t.Parallel()
	p := et.New(t, "defaults: { retention: { archive: { dir: ./archive } } }",
		"adt", et.ADTFields+"retention: { content: 1d, metadata: 3d }\nsource: { file: { dir: ../../in, keepProcessed: true } }").Open()
	p.Put("adt", et.ADT(1, "NORTH", "ARCHIVED"))
	for range 2 {
		p.Advance(48 * time.Hour)
		et.Must(p.Retention(t.Context(), sweep.RetentionRequest{}))
	}
	p.Put("adt", et.ADT(2, "SOUTH", "STORED"))
	p.Write("in/processed/file.hl7", et.ADT(3, "SOUTH", "LEFT"))
	mrn := func(value string) search.Where { return search.Where{{Field: "mrn", Value: value}} }
	want := func(action audit.Action, found bool, requests ...query.AuditRequest) {
		t.Helper()
		for _, req := range requests {
			req.Action, req.Limit = action, 10
			if entries := et.Must(p.Audit(t.Context(), req)).Entries; (len(entries) > 0) != found {
				t.Errorf("%+v found %d entries", req, len(entries))
			}
		}
	}
	exportBy := func(s search.Selector) {
		et.Must(0, p.Export(t.Context(), export.Request{Selector: s, Reason: "a request"}, io.Discard))
	}
	exportBy(search.Selector{Where: mrn("ARCHIVED")})
	want(audit.Export, true, query.AuditRequest{Tenant: "NORTH"})
	want(audit.Export, false, query.AuditRequest{Tenant: "SOUTH"}, query.AuditRequest{Where: mrn("STORED")})
	exportBy(search.Selector{Channel: "adt"})
	want(audit.Export, true,
		query.AuditRequest{Tenant: "SOUTH"}, query.AuditRequest{Where: mrn("STORED")}, query.AuditRequest{Where: mrn("LEFT")})

	rowsOnly := et.Must(filepath.Glob(p.Path("archive/adt/*metadata*.age")))[0]
	read := et.Must(p.Engine.Service.CatArchive(t.Context(), access.System(), place.ArchiveRequest{File: "adt/" + filepath.Base(rowsOnly)}))
	et.Must(0, read(io.Discard))
	want(audit.ArchiveRead, true, query.AuditRequest{Tenant: "NORTH"})
}
