package bucket_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ebb/engine/config"
	"ebb/engine/connection/servertest"
	"ebb/engine/deletion"
	et "ebb/engine/enginetest"
	"ebb/engine/purge"
	"ebb/engine/search"
	"ebb/engine/status"
	"ebb/engine/sweep"
)

const uploads = "\nfolders: [{ name: uploads, connection: media, dir: uploads/, after: 30d, tenantDirs: true }]"

func TestAFolderInABucket(t *testing.T) {
	t.Parallel()
	media := servertest.NewS3(t).NewBucket("media", servertest.Lockable)
	for _, key := range []string{"uploads/a/1", "uploads/a/1", "uploads/a/deep/2", "uploads/held/3", "uploads/locked/4", "uploads/5", "uploads2/6"} {
		media.Put(key, "content")
	}
	media.Lock("uploads/locked/4", true)
	left := func(want string) {
		t.Helper()
		if got := strings.Join(media.Versions(""), " "); got != want {
			t.Fatalf("left: %s", got)
		}
	}
	connections := "connections: { media: " + media.YAML() + " }"
	p := et.New(t, connections+uploads).Open()
	purgeOf := func(tenant string) purge.PurgeResult {
		return et.Must(p.Purge(t.Context(), purge.PurgeRequest{Selector: search.Selector{Tenant: tenant}, Reason: "case", Yes: true}))
	}
	et.Must(p.AddHold(t.Context(), deletion.HoldRequest{Selector: search.Selector{Tenant: "held"}, Reason: "case"}))
	if result := purgeOf("a"); result.Complete || result.Unsearched != 1 {
		t.Fatalf("before consent: %+v", result.Places)
	}
	et.Must(p.Retention(t.Context(), sweep.RetentionRequest{Accept: true}))
	for tenant, complete := range map[string]bool{"held": false, "..": true, "a/deep": true, "A": true, "5": true} {
		if result := purgeOf(tenant); result.Complete != complete || result.Files > 0 {
			t.Fatalf("%s: %+v", tenant, result.Places)
		}
	}
	if result := purgeOf("locked"); result.Failed != 1 || !strings.Contains(fmt.Sprint(result.Places), "Object Lock") {
		t.Fatalf("%+v", result.Places)
	}
	if f := et.Must(p.Policy(t.Context(), status.PolicyRequest{Tenant: "a"})).Folders; len(f) != 1 || f[0].Files != 2 {
		t.Fatalf("%+v", f)
	}

	p.Advance(20 * 24 * time.Hour)
	p.Settings(connections + strings.Replace(uploads, "30d", "10d", 1))
	et.Must(p.Retention(t.Context(), sweep.RetentionRequest{}))
	if dry := et.Must(p.Retention(t.Context(), sweep.RetentionRequest{Accept: true, DryRun: true})); dry.Files != 4 || dry.Held != 1 {
		t.Fatalf("%+v", dry)
	}
	left("uploads/5 uploads/a/1 uploads/a/1 uploads/a/deep/2 uploads/held/3 uploads/locked/4 uploads2/6")
	if report := et.Must(p.Retention(t.Context(), sweep.RetentionRequest{Accept: true})); report.Files != 3 || report.Failed != 1 {
		t.Fatalf("%+v", report)
	}
	left("uploads/held/3 uploads/locked/4 uploads2/6")
}

func TestAFolderMayNotHoldAnothers(t *testing.T) {
	settings := `connections: { media: { s3: { endpoint: "http://127.0.0.1:9000", bucket: media, accessKey: a, secretKey: b } } }` + uploads
	p := et.New(t, settings, "adt", "source: { file: { connection: media, dir: uploads/in } }")
	if _, err := config.Load(p.Dir); !strings.Contains(fmt.Sprint(err), "overlaps") {
		t.Fatal(err)
	}
}

func TestAPurgeRemovesATenantsFolderMarkers(t *testing.T) {
	t.Parallel()
	server := servertest.NewS3(t)
	for _, media := range []*servertest.Bucket{server.NewBucket("plain", servertest.Plain), server.NewBucket("versioned", servertest.Lockable)} {
		for _, key := range []string{"uploads/", "uploads/a/", "uploads/a/dir/", "uploads/a/1", "uploads/ab/", "uploads/held/dir/"} {
			media.Put(key, "")
		}
		p := et.New(t, "connections: { media: "+media.YAML()+" }"+uploads).Open()
		et.Must(p.Retention(t.Context(), sweep.RetentionRequest{Accept: true}))
		et.Must(p.AddHold(t.Context(), deletion.HoldRequest{Selector: search.Selector{Tenant: "held"}, Reason: "case"}))
		for tenant, files := range map[string]int{"a": 1, "held": 0} {
			result := et.Must(p.Purge(t.Context(), purge.PurgeRequest{Selector: search.Selector{Tenant: tenant}, Reason: "case", Yes: true}))
			if result.Complete != (tenant == "a") || result.Files != files {
				t.Fatalf("%s: %+v", tenant, result.Places)
			}
		}
		if got := strings.Join(media.Versions(""), " "); got != "uploads/ uploads/ab/ uploads/held/dir/" {
			t.Fatalf("left: %s", got)
		}
	}
}
