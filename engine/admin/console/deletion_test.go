package console_test

import (
	"archive/zip"
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"ebb/engine"
	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/deletion"
	"ebb/engine/enginetest"
	"ebb/engine/export"
	"ebb/engine/search"
	"ebb/engine/sweep"
	"ebb/eventlog/audit"
)

const day = 24 * time.Hour

func TestTheAuditPageTracesAPatientsDeletions(t *testing.T) {
	p, b := signedIn(t)
	opened := p.send("adt", hl7("A01", "MRN-1", "TEST^ONE"))
	b.until("the delivery", func() bool { return p.show(opened).Message.Status == "delivered" })
	p.send("notes", "{}")
	p.Advance(31 * day)
	enginetest.Must(p.Retention(t.Context(), sweep.RetentionRequest{}))
	p.send("adt", hl7("A01", "MRN-1", "TEST^ONE"))

	b.open("Audit")
	b.fill("Field", "mrn")
	b.fill("Field's value", "MRN-1\r")
	b.see("A sweep's entry names no patient or tenant, on purpose")
	b.fill("Action", "retention.delete")
	b.press("Search")
	b.see("Still stored: 1 message.")
	b.expect("td:nth-child(6)", "adtmessage 1")

	b.fill("Field's value", "MRN-2\r")
	b.see("follows the 0 messages")
	b.see("No entry matches")
}

func TestAPurgeWhoseAnswerIsLostIsFoundByItsReceipt(t *testing.T) {
	p := startProject(t)
	p.send("notes", "{}")
	engine := httputil.NewSingleHostReverseProxy(enginetest.Must(url.Parse(p.url)))
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		if strings.Contains(string(body), `"yes":true`) {
			engine.ServeHTTP(httptest.NewRecorder(), r)
			http.Error(w, "the proxy gave up", http.StatusGatewayTimeout)
		} else {
			engine.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	p.url = proxy.URL + "/"
	b := p.console("status of 504")

	b.open("Purge")
	b.fill("Channel", "notes")
	b.press("Preview")
	b.see("This preview deleted nothing")
	b.screenshot("purge")
	b.checkAccessibility("a preview")
	b.press("Purge…")
	b.fill("Reason, for the audit log", "case 12\tpurge\r")
	b.see("The answer was lost")
	if b.shows("deleted nothing") {
		t.Error("the preview still stands")
	}
	b.press("Its receipt comes on the Receipts page.")
	b.expect("summary .badge", "complete")
	b.expect("tbody tr:first-child td:nth-child(2)", "1")
	b.see("by root · case 12")
	b.checkAccessibility("a receipt")
	b.screenshot("receipts")
}

func TestPolicyAndRetentionSayFirstThatDeletionHasStopped(t *testing.T) {
	const stopped = "Some or all of what is due is not being deleted."
	p := writeProject(t, "defaults: { retention: { metadata: 30d, archive: { dir: archive, keep: 40d } } }", map[string]string{
		"channels/notes/channel.yaml": "format: json\nfields: { org: org }\ntenant: org\nretention: { metadata: 30d, tenants: { north: 7y } }\n",
		"channels/kept/channel.yaml":  "format: json\nretention: forever\n",
	})
	p.Start()
	p.send("notes", `{"org":"west"}`)
	p.send("kept", "{}")
	b := p.console()
	b.open("Policy")
	b.see("north: kept for 7 years")
	b.see("A sweep runs every")
	b.fill("Tenant (blank for all)", "north\r")
	b.see("Retention policy for north")
	b.see("A message is deleted 7 years after it is done")
	b.see("Not counted here: kept.")

	// A file in the place of the archive folder makes a sweep fail.
	p.Advance(31 * day)
	must(t, os.RemoveAll(p.Path("archive")))
	p.Write("archive", "")
	b.open("Retention")
	b.press("Sweep now…")
	b.press("Sweep")
	b.see("The sweep deleted 0 messages, but did not finish")
	for _, page := range []string{"Policy", "Retention"} {
		b.open(page)
		b.expect(".notice:is(.policy > header + *, main > .stack > .stack > :first-child) > strong", stopped)
		b.checkAccessibility(page + " while deletion has stopped")
		b.screenshot("stopped-" + page)
	}
	must(t, os.Remove(p.Path("archive")))
	b.press("Sweep now…")
	b.press("Sweep")
	b.see("The sweep deleted 1 message.")
	b.fill("As of (blank for now)", time.Now().Add(90*day).Format(time.DateOnly)+"\r")
	b.see("would delete 0 messages and 1 archive")

	p.SetChannel("kept", "format: json")
	b.until("the edit", func() bool { return p.Alarms()["rule-dropped"] != "" })
	b.open("Holds")
	b.open("Retention")
	b.checkAccessibility("a rule that waits")
	b.press("Accept for kept")
	b.see("It would delete 1 message")
	b.press("Accept")
	b.see("The sweep deleted 1 message.")
}

func TestATenantIsExportedThenPurgedClosedAndReopened(t *testing.T) {
	p, b := signedIn(t)
	id := p.send("adt", hl7("A01", "MRN-1", "TEST^ONE"))
	b.until("the delivery", func() bool { return p.show(id).Message.Status == "delivered" })
	b.open("Export")
	b.fill("Tenant", "NORTH")
	b.fill("Reason, for the audit log", "request 311\r")
	b.see("The export is complete, with 1 item.")
	b.checkAccessibility("an export")
	b.screenshot("export")
	data := b.downloaded("export-*.zip")
	key := enginetest.Must(audit.ParseKey(enginetest.Must(p.AuditKey(t.Context())).Key))
	manifest, err := export.Read(enginetest.Must(zip.NewReader(bytes.NewReader(data), int64(len(data)))), key)
	if err != nil || manifest.Selector.Tenant != "NORTH" || len(manifest.Files) == 0 {
		t.Errorf("the export has %+v, %v", manifest, err)
	}

	b.open("Purge")
	b.fill("Close the tenant: refuse its later messages", " ")
	b.fill("Tenant", "NORTH\r")
	b.press("Purge…")
	b.fill("Reason, for the audit log", "contract ended\tpurge\r")
	b.see("The tenant is closed")
	b.press("Reopen…")
	b.fill("Tenant", "NORTH\tnew contract\r")
	b.see("The tenant is open again")
	p.send("adt", hl7("A01", "MRN-1", "TEST^ONE"))
}

func TestAHoldThatAnotherReleasesLeavesTheList(t *testing.T) {
	p, b := signedIn(t, "status of 400")
	b.open("Holds")
	b.fill("Channel", "notes")
	b.fill("Reason, for the audit log", "case 12\r")
	b.see("Hold 1 is in force")
	b.expect("td code", "channel notes")
	enginetest.Must(p.ReleaseHold(t.Context(), deletion.ReleaseRequest{ID: 1, Reason: "case closed"}))
	b.see("No holds are in force")
	b.expect("main .notice")

	b.fill("Reason, for the audit log", "case 13\r")
	b.see("The selector is empty")
	b.checkAccessibility("a refusal")
}

func TestAHoldThatARestoreKnowsOnlyByTagsIsListedAndReleased(t *testing.T) {
	p := writeProject(t, "", usualChannels)
	service := p.Open().Engine.Service
	var backup, entries bytes.Buffer
	must(t, enginetest.Must(service.Backup(t.Context(), access.System(), access.None{}))(&backup))
	enginetest.Must(p.AddHold(t.Context(), deletion.HoldRequest{Selector: search.Selector{Tenant: "NORTH"}, Reason: "case 12"}))
	must(t, enginetest.Must(service.ExportAudit(t.Context(), access.System(), auditlog.ExportRequest{}))(&entries))
	p.Close()
	must(t, os.RemoveAll(p.Path(".ebb")))
	enginetest.Must(engine.Restore(t.Context(), p.Dir, &backup, &entries, p.Options()))

	p.Start()
	b := p.console()
	b.expect(`main dd a[href$="holds"]`, "1")
	b.open("Holds")
	b.see("Hold 1 is in force, but a restore knows it only by its tags.")
	b.expect("main .empty")
	b.checkAccessibility("a hold known by its tags")
	b.press("Release hold 1")
	b.fill("Reason, for the audit log", "case closed\r")
	b.see("No holds are in force")
}
