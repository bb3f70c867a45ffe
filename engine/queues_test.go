package engine_test

import (
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"ebb/engine/channel"
	ct "ebb/engine/connector/connectortest"
	"ebb/engine/deliver"
	et "ebb/engine/enginetest"
	"ebb/engine/fault"
	"ebb/engine/format/hl7"
	"ebb/engine/query"
	"ebb/engine/search"
	"ebb/eventlog/audit"
)

const threeOutputs = `return ["a", "b", "c"].map((s) => msg.clone().setField("MSH.10", msg.get("MSH.10") + s))`

func byStatus(status string) deliver.Targets {
	return deliver.Targets{Filter: search.Filter{Status: status}, Yes: true}
}

func (r opsRig) awaitBacklog(destination, n int) {
	r.t.Helper()
	ct.Eventually(r.t, fmt.Sprint("a backlog of ", n), func() bool { return r.status().Destinations[destination].Backlog == n })
}

func (r opsRig) switchDestination(action channel.ChannelAction, name string) {
	et.Must(r.Channel(r.t.Context(), channel.ChannelRequest{Channel: "adt", Action: action, Destination: name}))
}

func (r opsRig) edit(id uint64, destination, text, reason string) string {
	result, err := r.Replay(r.t.Context(), deliver.ReplayRequest{
		Targets:      deliver.Targets{IDs: []uint64{id}, Destination: destination},
		EditedBase64: base64.StdEncoding.EncodeToString([]byte(text)), Reason: reason,
	})
	if err != nil {
		return fault.From(err).Code
	}
	return opsResult(result)
}

func TestOnlyWhatFailedIsSentAgain(t *testing.T) {
	t.Parallel()
	for name, again := range map[string]func(opsRig) string{
		"replay":       func(r opsRig) string { return r.replay(byStatus("failed")) },
		"resend":       func(r opsRig) string { return r.resend(byStatus("failed")) },
		"replay by id": func(r opsRig) string { return r.replay(opsIDs(1)) },
	} {
		t.Run(name, func(t *testing.T) {
			lab, billing := et.NewSink(t, 0), et.NewSink(t, 0)
			r := opsNew(t, "", "transform: t.js\ndestinations: [%s, %s, %s]",
				opsTo("lab", lab.Port, ""), opsTo("billing", billing.Port, ""), opsTo("down", et.FreePort(), ""))
			r.script("t.js", threeOutputs)
			opsAnswer(lab, hl7.AE, "C1a", "C1b")
			r.Start().Put("adt", opsADT(1))
			r.awaitBacklog(0, 0)
			preview := et.Must(r.Replay(t.Context(), deliver.ReplayRequest{Targets: deliver.Targets{Filter: search.Filter{Status: "failed"}}}))
			opsSame(t, fmt.Sprint(preview.Destinations), "[{adt lab 2}]")

			// Twice, since the second time the outputs are no longer in the order of their numbers.
			for _, rejected := range []string{"C1a", "none"} {
				opsAnswer(lab, hl7.AE, rejected)
				opsSame(t, again(r), "[1]")
				r.awaitBacklog(0, 0)
			}
			r.awaitBacklog(1, 0)
			opsSame(t, opsGot(lab, "MSH.10")+", "+opsGot(billing, "MSH.10"), "C1a C1b C1c C1a C1b C1a, C1a C1b C1c")
			opsSame(t, []int{r.status().Counts.Failed, r.status().Destinations[2].Backlog}, []int{0, 3})
			before := r.deliveries(1)[:60]
			et.Must(r.Rebuild(t.Context()))
			opsSame(t, r.deliveries(1)[:60], before)
		})
	}
}

func TestAReplayWhoseScriptHasChangedSendsNoDuplicate(t *testing.T) {
	lab := et.NewSink(t, 0)
	r := opsNew(t, "", "transform: t.js\ndestinations: [%s]", opsTo("lab", lab.Port, ""))
	r.script("t.js", threeOutputs)
	opsAnswer(lab, hl7.AE, "C1b")
	r.Start().Put("adt", opsADT(1))
	r.await("pending", 0)
	opsAnswer(lab, hl7.AA)
	r.script("t.js", `return msg`)
	opsSame(t, r.replay(byStatus("failed")), "[] 1:outputs-changed")
	r.script("t.js", `throw "no"`)
	opsSame(t, r.replay(byStatus("failed"))+r.listed("lab", "failed"), "[1][1]")
	r.script("t.js", threeOutputs)
	opsSame(t, r.replay(byStatus("failed")), "[1]")
	r.await("delivered", 1)
	opsSame(t, opsGot(lab, "MSH.10"), "C1a C1b C1c C1b")
}

func TestClearingWhatFailedLeavesWhatWaits(t *testing.T) {
	lab := et.NewSink(t, 0)
	r := opsNew(t, "", "destinations: [%s, %s]", opsTo("lab", lab.Port, ""), opsTo("down", et.FreePort(), ""))
	opsAnswer(lab, hl7.AE, "C1", "C2")
	r.Start().Put("adt", opsADTs(1, 2)...)
	r.await("failed", 2)
	opsSame(t, r.show(2).Deliveries[1].Position, 2)
	opsSame(t, r.clear(byStatus("failed")), "[1 2]")
	opsSame(t, r.listed("lab", "cleared")+r.listed("down", "pending"), "[2 1][2 1]")
}

func TestAScriptThatThrowsStopsAHeldQueue(t *testing.T) {
	t.Parallel()
	for name, scripts := range map[string][2]string{"channel": {"transform: t.js", ""}, "destination": {"", ", transform: t.js"}} {
		t.Run(name, func(t *testing.T) {
			held, free := et.NewSink(t, 0), et.NewSink(t, 0)
			r := opsNew(t, "", "%s\ndestinations: [%s, %s]", scripts[0], opsTo("held", held.Port, "onReject: hold"+scripts[1]), opsTo("free", free.Port, ""))
			r.script("t.js", `if (msg.get("MSH.10") == "C2") throw "no"; return msg`)
			r.Start().Put("adt", "junk", opsADT(2), opsADT(3))
			r.awaitBacklog(1, 0)
			opsHas(t, r.Alarms()["queue-blocked"], "a script failed", "1 delivery waits")
			opsSame(t, r.replay(opsIDs(2)), "[2]") // it fails again, and keeps its place
			r.script("t.js", `return msg`)
			opsSame(t, r.replay(opsIDs(2)), "[2]")
			r.await("delivered", 2)
			opsSame(t, opsGot(held, "MSH.10"), "C2 C3")
			opsSame(t, len(free.Received()), 2)
		})
	}
}

func TestMaxRejectsCountsNoOutage(t *testing.T) {
	port := et.FreePort()
	r := opsNew(t, "", "destinations: [%s]", opsTo("lab", port, "maxRejects: 2"))
	r.Start().Put("adt", opsADTs(1, 3)...)
	ct.Eventually(t, "an outage", func() bool { return r.status().Destinations[0].Attempts > 3 })
	opsSame(t, r.Alarms(), map[string]string{})
	r.switchDestination(channel.Pause, "lab")
	lab := et.NewSink(t, port)
	opsAnswer(lab, hl7.AR, "C1")
	r.switchDestination(channel.Resume, "lab")
	r.await("delivered", 2)
	opsSame(t, opsGot(lab, "MSH.10")+r.listed("lab", "failed"), "C1 C1 C2 C3[1]")
}

func TestAnEditKeepsItsPlaceAndCanBeFound(t *testing.T) {
	lab := et.NewSink(t, 0)
	r := opsNew(t, "", "fields: { mrn: PID.3.1, site: MSH.4 }\nindex: [mrn]\ntenant: site\ntransform: t.js\ndestinations: [%s, %s]",
		opsTo("lab", lab.Port, "onReject: hold"), `{ name: out, file: { dir: ../../out, name: "{mrn}-{n}.hl7" } }`)
	r.script("t.js", threeOutputs)
	opsAnswer(lab, hl7.AE, "C1b")
	r.Start().Put("adt", opsADTs(1, 2)...)
	r.await("failed", 1)
	r.awaitBacklog(1, 0)
	mended := et.ADT(7, "NORTH", "RIGHT-1")
	opsSame(t, r.edit(1, "lab", "junk", "ticket 1"), "unparsed")
	opsSame(t, r.edit(1, "lab", mended+mended, "ticket 1"), "unparsed")
	opsSame(t, r.edit(1, "lab", mended, "it is right-1"), "[] 1:reason-has-identifier")
	opsSame(t, r.edit(1, "lab", et.ADT(7, "SOUTH", "MRN1"), "ticket 1"), "[] 1:other-tenant")
	opsSame(t, r.edit(1, "out", mended, "ticket 1"), "[] 1:several-outputs")
	opsSame(t, r.edit(2, "lab", mended, "ticket 1"), "[] 2:pending")
	opsSame(t, r.edit(1, "lab", "\ufeff"+strings.ReplaceAll(mended, "\r", "\r\n"), "ticket 1"), "[1]")
	r.await("delivered", 2)
	opsSame(t, opsGot(lab, "MSH.10"), "C1a C1b C7 C1c C2a C2b C2c")
	opsSame(t, lab.Received()[2], mended)
	shown := r.show(1)
	opsSame(t, []string{shown.Content.Body, opsField(shown.Deliveries[1].Output, "MSH.10")}, []string{opsADT(1), "C1b"})

	r.replay(deliver.Targets{IDs: []uint64{1}, Destination: "lab"})
	for _, mrn := range []string{"MRN1", "RIGHT-1"} {
		where := search.Where{{Field: "mrn", Value: mrn}}
		opsSame(t, r.Count(search.Filter{Where: where}), 1)
		entry := et.Must(r.Audit(t.Context(), query.AuditRequest{Action: audit.Resend, Where: where})).Entries[0]
		opsSame(t, entry.Detail["reason"], audit.Text("ticket 1"))
	}
}

func TestAnEditForOneDestinationLeavesTheOthersFailed(t *testing.T) {
	r := opsNew(t, "", "fields: { mrn: PID.3.1 }\ntransform: t.js\ndestinations: [%s, %s]",
		`{ name: out, file: { dir: ../../out, name: "{mrn}.hl7" } }`, "{ name: other, file: { dir: ../../other } }")
	r.script("t.js", `throw "no"`)
	r.Start().Put("adt", opsADT(1))
	opsSame(t, r.edit(1, "out", et.ADT(1, "NORTH", "RIGHT"), "ticket 1"), "[1]")
	r.await("pending", 0)
	opsSame(t, r.listed("other", "failed"), "[1]")
	r.script("t.js", `return msg`)
	r.replay(byStatus("failed"))
	r.await("delivered", 1)
	ct.Eventually(t, "the files", func() bool { return r.files("out") == "RIGHT.hl7" && r.files("other") != "" })
}

func TestWhatASenderWaitsForIsNeitherQueuedNorReplayedInBulk(t *testing.T) {
	mpi, in := et.NewSink(t, 0), et.FreePort()
	r := opsNew(t, "", "source: { mllp: { port: %d, reply: mpi } }\ndestinations: [{ name: mpi, mllp: { port: %d } }]", in, mpi.Port)
	opsAnswer(mpi, hl7.AE, "C1")
	r.Start()
	sender := r.dial(in)
	opsSame(t, opsAck(sender, opsADT(1)), hl7.AE)
	r.switchDestination(channel.Pause, "mpi")
	opsSame(t, opsAck(sender, opsADT(2)), hl7.AR)
	r.switchDestination(channel.Resume, "mpi")
	opsAnswer(mpi, hl7.AA)
	opsSame(t, r.replay(byStatus("failed"))+" "+r.replay(opsIDs(1)), "[] 1:awaited [1]")
	r.await("delivered", 1)
	opsSame(t, opsGot(mpi, "MSH.10"), "C1 C1")
}

func TestASourceWhosePortIsTakenSaysSoAndKeepsTrying(t *testing.T) {
	in := et.FreePort()
	r := opsNew(t, "", "source: { mllp: { port: %d } }", in)
	r.Start()
	r.do(channel.Stop)
	squatter := et.Must(net.Listen("tcp", fmt.Sprint("127.0.0.1:", in)))
	opsSame(t, fault.From(r.try(channel.Resume, "adt")).Code, "source-down")
	opsSame(t, r.status().State, channel.NotListening)
	squatter.Close()
	ct.Eventually(t, "listening", func() bool { return r.status().State == channel.Running && len(r.Alarms()) == 0 })
	opsSame(t, opsAck(r.dial(in), opsADT(1)), hl7.AA)
	opsSame(t, *r.status().Connections, 1)
}

func TestOnlyChannelsThatDifferFromWhatRunsAreReloaded(t *testing.T) {
	const scripted = "transform: t.js\ndestinations: [{ file: { dir: ../../out } }]\n"
	r := opsNew(t, "", scripted)
	r.script("t.js", `return msg`)
	for _, name := range []string{"broken", "gone", "same"} {
		r.SetChannel(name, "transform: t.js")
		r.Write("channels/"+name+"/t.js", "export default (msg) => msg")
	}
	r.Start()
	changed := func() (names []string) {
		for _, c := range et.Must(r.Status(t.Context())).Channels {
			if c.Changed {
				names = append(names, c.Name+" "+c.State)
			}
		}
		return names
	}
	opsSame(t, changed(), nil)
	r.script("t.js", `return null`)
	r.Write("channels/broken/t.js", "export default (")
	r.SetChannel("same", "transform: t.js\nretention: 9d # which needs no reload")
	r.SetChannel("new", fmt.Sprintf("source: { mllp: { port: %d } }", et.FreePort()))
	et.Must(0, os.RemoveAll(r.Path("channels/gone")))
	ct.Eventually(t, "four changes", func() bool { return len(changed()) == 4 })
	opsSame(t, changed(), []string{"adt running", "broken running", "gone running", "new not-started"})

	result := et.Must(r.ReloadChanged(t.Context()))
	opsSame(t, []any{len(result.Channels), result.Refused[0].Name, changed()}, []any{3, "broken", []string{"broken running"}})
}

func TestMessagesSentByHandAreAudited(t *testing.T) {
	in := et.FreePort()
	r := opsNew(t, "", "source: { mllp: { port: %d } }", in)
	r.Start()
	opsAck(r.dial(in), opsADT(1))
	r.Put("adt", opsADT(2)+opsADT(3))
	entries := et.Must(r.Audit(t.Context(), query.AuditRequest{Action: audit.Send})).Entries
	opsSame(t, len(entries), 1)
	opsSame(t, entries[0].Actor, et.Must(r.Whoami(t.Context())).Actor)
	opsSame(t, entries[0].Detail[audit.KeyIDs], audit.IDs(audit.RangesOf(2, 3)))
}

func TestAnEditedDeliveryIsStillMarkedAfterItsArchive(t *testing.T) {
	lab := et.NewSink(t, 0)
	r := opsNew(t, archiveSettings, "retention: 1d\ndestinations: [%s]", opsTo("lab", lab.Port, ""))
	opsAnswer(lab, hl7.AE, "C1")
	r.Start().Put("adt", opsADT(1))
	r.await("failed", 1)
	opsSame(t, r.edit(1, "lab", opsADT(2), "a typing mistake"), "[1]")
	r.await("delivered", 1)
	before := r.show(1).Deliveries
	r.Advance(48 * time.Hour)
	holdSweep(t, r.Project)
	opsSame(t, archiveRestore(t, r.Project, archiveFiles(t, r.Project, "adt")[0]).Restored, 1)
	after := r.show(1).Deliveries
	opsSame(t, []any{after[0].Edited, after[1].Edited, after[0].Rejects}, []any{false, true, before[0].Rejects})
}
