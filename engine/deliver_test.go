package engine_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ebb/engine"
	"ebb/engine/channel"
	ct "ebb/engine/connector/connectortest"
	"ebb/engine/deliver"
	et "ebb/engine/enginetest"
	"ebb/engine/format/hl7"
)

func TestADeadDestinationHoldsUpNothingElse(t *testing.T) {
	in, live, slow := et.FreePort(), et.NewSink(t, 0), et.NewSink(t, 0)
	r := opsNew(t, "", "source: { mllp: { port: %d } }\ndestinations: [%s, %s, %s]",
		in, opsTo("dead", et.FreePort(), ""), opsTo("slow", slow.Port, ""), opsTo("live", live.Port, ""))
	defer opsStall(t, slow, hl7.AA)()
	r.Start()
	sender := r.dial(in)
	for _, m := range opsADTs(1, 20) {
		opsSame(t, opsAck(sender, m), hl7.AA)
	}
	r.awaitSink(live, 20)
	opsSame(t, live.Received(), opsADTs(1, 20))
	ct.Eventually(t, "the cause is shown", func() bool { return r.status().Destinations[0].Code == "connection-refused" })
	ct.Eventually(t, "the last live delivery is recorded", func() bool { return r.status().Destinations[2].Backlog == 0 })
	opsSame(t, r.Alarms(), map[string]string{})
	r.Advance(16 * time.Minute)
	opsHas(t, r.Alarms()["backlog-age"], "20 deliveries wait for destination")
}

func TestABacklogArrivesInOrderOnce(t *testing.T) {
	t.Parallel()
	for window, n := range map[int]int{1: 200, 64: 2000} {
		t.Run(fmt.Sprint("window ", window), func(t *testing.T) {
			port := et.FreePort()
			r := opsNew(t, "", "destinations: [{ mllp: { port: %d, window: %d }, retry: { initial: 10ms, max: 50ms } }]", port, window)
			r.Start()
			r.Put("adt", strings.Join(opsADTs(1, n/2), ""))
			r.Close()
			r.Start()
			r.Put("adt", strings.Join(opsADTs(n/2+1, n), ""))
			opsSame(t, r.status().Destinations[0].Backlog, n)
			sink := et.NewSink(t, port)
			r.await("delivered", n)
			r.Close()
			r.StartWith(engine.RunOptions{Once: true})
			opsSame(t, sink.Received(), opsADTs(1, n))
		})
	}
}

func TestAWindowIsSentAgainFromItsFirstFailure(t *testing.T) {
	sink := et.NewSink(t, 0)
	r := opsNew(t, "", "destinations: [{ name: lab, mllp: { port: %d, window: 8 }, retry: { initial: 10ms } }]", sink.Port)
	var refused atomic.Bool
	sink.Answer(func(m []byte) hl7.Code {
		if id := opsField(string(m), "MSH.10"); id == "C2" {
			return hl7.AE
		} else if id == "C4" && !refused.Swap(true) {
			return hl7.AR
		}
		return hl7.AA
	})
	r.Open().Put("adt", strings.Join(opsADTs(1, 4), ""))
	r.Start()
	r.await("delivered", 3)
	opsSame(t, opsGot(sink, "MSH.10"), "C1 C2 C3 C4 C4")
	opsSame(t, r.deliveries(2)+" "+r.deliveries(4), "lab/1/failed/1 lab/1/delivered/2")
}

func TestMaxAttemptsFailsADeliveryAndTheQueueGoesOn(t *testing.T) {
	sink := et.NewSink(t, 0)
	r := opsNew(t, "", "destinations: [%s]", opsTo("lab", sink.Port, "maxAttempts: 3"))
	opsAnswer(sink, hl7.AR, "C1")
	r.Start().Put("adt", opsADTs(1, 2)...)
	r.await("delivered", 1)
	opsSame(t, opsGot(sink, "MSH.10"), "C1 C1 C1 C2")
	opsSame(t, r.deliveries(1), "lab/1/failed/3")
	opsSame(t, r.Alarms()["messages-failed"], "1 message has failed (lab: 1)")
}

func TestHTTPAnswersDecideBetweenRetryAndFailure(t *testing.T) {
	answers := make(chan int, 4)
	for _, code := range []int{503, 429, 200, 422} {
		answers <- code
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(<-answers) }))
	t.Cleanup(server.Close)
	r := opsNew(t, "", "destinations: [{ http: { url: %q }, retry: { initial: 10ms } }]", server.URL)
	r.Start().Put("adt", opsADTs(1, 2)...)
	r.await("failed", 1)
	opsSame(t, r.deliveries(1)+" "+r.deliveries(2), "http/1/delivered/3 http/1/failed/1")
	opsSame(t, r.show(2).Message.Code, "http-422")
}

func TestOnRejectHoldWaitsForAReplayOrAClear(t *testing.T) {
	sink := et.NewSink(t, 0)
	r := opsNew(t, "", "destinations: [{ mllp: { port: %d, window: 8 }, onReject: hold }]", sink.Port)
	opsAnswer(sink, hl7.AE, "C2", "C4")
	r.Open().Put("adt", strings.Join(opsADTs(1, 5), ""))
	r.Start()
	r.await("failed", 1)
	r.Close()
	r.StartWith(engine.RunOptions{Once: true})
	opsSame(t, opsGot(sink, "MSH.10"), "C1 C2")
	opsHas(t, r.Alarms()["queue-blocked"], "ack-AE", "3 deliveries wait")

	r.Close()
	r.Start()
	opsAnswer(sink, hl7.AE, "C4")
	opsSame(t, r.replay(opsIDs(2)), "[2]")
	r.await("delivered", 3)
	r.await("failed", 1)
	opsSame(t, r.clear(opsIDs(4)), "[4]")
	r.await("delivered", 4)
	opsSame(t, opsGot(sink, "MSH.10"), "C1 C2 C2 C3 C4 C5")
	opsSame(t, r.Alarms(), map[string]string{})
}

func TestAMessageThatBlocksItsOwnOutputsCanBeReplayed(t *testing.T) {
	sink := et.NewSink(t, 0)
	r := opsNew(t, "", "transform: t.js\ndestinations: [%s]", opsTo("lab", sink.Port, "onReject: hold"))
	r.script("t.js", `return ["a", "b"].map((s) => msg.clone().setField("MSH.10", msg.get("MSH.10") + s))`)
	opsAnswer(sink, hl7.AE, "C1a")
	r.Start().Put("adt", opsADTs(1, 2)...)
	ct.Eventually(t, "blocked", func() bool { return r.status().Destinations[0].Blocked })
	opsAnswer(sink, hl7.AA)
	opsSame(t, r.resend(opsIDs(1)), "[1]")
	r.await("delivered", 2)
	opsSame(t, opsGot(sink, "MSH.10"), "C1a C1a C1b C2a C2b")
}

func TestADestinationHasItsOwnFilterAndTransform(t *testing.T) {
	all, some := et.NewSink(t, 0), et.NewSink(t, 0)
	r := opsNew(t, "", "transform: t.js\ndestinations: [%s, %s]", opsTo("some", some.Port, "filter: f.js, transform: own.js"), opsTo("all", all.Port, ""))
	r.script("t.js", `ctx.meta.ward = "W"; return msg.setField("MSH.5", "LAB")`)
	r.script("f.js", `return msg.get("MSH.10") !== "C2"`)
	r.script("own.js", `if (msg.get("MSH.10") === "C3") throw new Error(msg.get("PID.5.1")); return msg.setField("MSH.5", msg.get("MSH.5") + ctx.meta.ward)`)
	r.Start().Put("adt", opsADTs(1, 3)...)
	r.await("pending", 0)
	opsSame(t, opsGot(all, "MSH.5")+", "+opsGot(some, "MSH.5"), "LAB LAB LAB, LABW")
	opsSame(t, r.deliveries(2), "all/1/delivered/1")
	opsSame(t, r.deliveries(3), "some/1/failed/0 all/1/delivered/1")
	opsHas(t, r.show(3).Deliveries[0].Error, "own.js:2", "CANARY3X")
	opsSame(t, strings.Contains(r.Log.String(), "CANARY"), false)

	r.script("own.js", `return msg`)
	r.do(channel.Reload)
	opsSame(t, r.replay(deliver.Targets{IDs: []uint64{3}, Destination: "some"}), "[3]")
	r.await("delivered", 3)
	opsSame(t, opsGot(all, "MSH.10")+", "+opsGot(some, "MSH.10"), "C1 C2 C3, C1 C3")
}

func TestARemovedDestinationKeepsItsQueue(t *testing.T) {
	r := opsNew(t, "", "destinations: [%s]", opsTo("old", et.FreePort(), ""))
	r.Start().Put("adt", opsADT(1))
	r.SetChannel("adt", "destinations: [{ file: { dir: ../../out } }]")
	r.do(channel.Reload)
	opsHas(t, r.Alarms()["destination-removed"], "1 delivery waits for destination old")
	opsSame(t, r.clear(deliver.Targets{IDs: []uint64{1}, Destination: "old"}), "[1]")
	opsSame(t, r.Alarms(), map[string]string{})
	opsSame(t, r.resend(opsIDs(1)), "[] 1:no-outputs")
}
