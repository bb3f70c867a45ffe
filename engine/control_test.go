package engine_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"ebb/engine"
	"ebb/engine/channel"
	ct "ebb/engine/connector/connectortest"
	et "ebb/engine/enginetest"
	"ebb/engine/fault"
	"ebb/engine/format/hl7"
	"ebb/engine/receive"
)

const opsRelay = "source: { mllp: { port: %d } }\ndestinations: [{ name: lab, mllp: { port: %d } }]\n"

func opsListens(port int) bool {
	s, err := et.Dial(port)
	if err == nil {
		s.Close()
	}
	return err == nil
}

func TestAChannelsStateLastsAcrossARestart(t *testing.T) {
	t.Parallel()
	for action, state := range map[channel.ChannelAction]string{channel.Pause: "paused", channel.Stop: "stopped", channel.Halt: "halted"} {
		t.Run(state, func(t *testing.T) {
			in, sink := et.FreePort(), et.NewSink(t, 0)
			r := opsNew(t, "", opsRelay, in, sink.Port)
			r.Open().Put("adt", opsADT(1))
			r.do(action)
			r.Close()
			r.StartWith(engine.RunOptions{Once: true}).Close()
			r.Start()
			opsSame(t, []any{r.status().State, opsListens(in), len(sink.Received())}, []any{state, action == channel.Pause, 0})
			_, err := r.Send(t.Context(), receive.SendRequest{Channel: "adt", Body: strings.NewReader(opsADT(2))})
			opsSame(t, err == nil, action == channel.Pause)

			r.do(channel.Resume)
			opsSame(t, opsAck(r.dial(in), opsADT(3)), hl7.AA)
			r.await("pending", 0)
			opsSame(t, opsGot(sink, "MSH.10"), map[bool]string{true: "C1 C2 C3", false: "C1 C3"}[err == nil])
			opsSame(t, r.audited("channel-resume"), "ok")
		})
	}
}

func TestPauseAndStopFinishTheDeliveryInFlight(t *testing.T) {
	t.Parallel()
	for _, action := range []channel.ChannelAction{channel.Pause, channel.Stop} {
		t.Run(string(action), func(t *testing.T) {
			in, sink := et.FreePort(), et.NewSink(t, 0)
			r := opsNew(t, "", opsRelay, in, sink.Port)
			release := opsStall(t, sink, hl7.AA)
			r.Start().Put("adt", opsADTs(1, 2)...)
			r.awaitSink(sink, 1)
			done := make(chan error, 1)
			go func() { done <- r.try(action, "adt") }()
			ct.Eventually(t, "the new state", func() bool { return r.status().State != "running" })
			opsSame(t, opsAck(r.dial(in), opsADT(3)), hl7.AA)
			opsSame(t, len(done), 0)
			release()
			opsSame(t, <-done, nil)
			opsSame(t, r.deliveries(1)+" "+r.deliveries(2), "lab/1/delivered/1 lab/1/pending/0")
			opsSame(t, opsListens(in), action == channel.Pause)
		})
	}
}

func TestHaltDoesNotWaitEvenBehindAStop(t *testing.T) {
	in, sink := et.FreePort(), et.NewSink(t, 0)
	r := opsNew(t, "", "source: { mllp: { port: %d } }\ndestinations: [{ name: lab, mllp: { port: %d, timeout: 1h } }]", in, sink.Port)
	release := opsStall(t, sink, hl7.AA)
	r.Start().Put("adt", opsADT(1))
	r.awaitSink(sink, 1)
	r.do(channel.Halt)
	opsSame(t, []any{r.deliveries(1), opsListens(in)}, []any{"lab/1/pending/0", false})

	r.do(channel.Resume)
	r.awaitSink(sink, 2)
	stopped := make(chan error, 1)
	go func() { stopped <- r.try(channel.Stop, "adt") }()
	ct.Eventually(t, "stopping", func() bool { return r.status().State == "stopped" })
	r.do(channel.Halt)
	opsSame(t, <-stopped, nil)
	release()
	r.do(channel.Resume)
	r.await("delivered", 1)
}

func TestResumeOnATakenPortStillDelivers(t *testing.T) {
	in, sink := et.FreePort(), et.NewSink(t, 0)
	r := opsNew(t, "", opsRelay, in, sink.Port)
	r.Open().Put("adt", opsADT(1))
	r.do(channel.Stop)
	r.Start()
	et.NewSink(t, in)
	opsSame(t, fault.From(r.try(channel.Resume, "adt")).Code, "source-down")
	opsHas(t, r.Alarms()["source-down"], fmt.Sprint(in))
	r.await("delivered", 1)
	r.do(channel.Stop)
	opsSame(t, r.Alarms(), map[string]string{})
}

func TestReloadDropsNoConnection(t *testing.T) {
	in, first, second := et.FreePort(), et.NewSink(t, 0), et.NewSink(t, 0)
	r := opsNew(t, "", opsRelay+"transform: t.js", in, first.Port)
	r.script("t.js", `return msg.setField("MSH.5", "OLD")`)
	r.Start()
	sender, sent := r.dial(in), 0
	send := func() {
		t.Helper()
		sent++
		opsSame(t, opsAck(sender, opsADT(sent)), hl7.AA)
		r.await("delivered", sent)
	}
	r.script("t.js", `return msg.setField(`)
	opsHas(t, r.try(channel.Reload, "adt").Error(), "t.js:3")
	send()
	r.script("t.js", `return msg.setField("MSH.5", "NEW")`)
	r.SetChannel("adt", "sorce: {}")
	opsHas(t, r.try(channel.Reload, "adt").Error(), "sorce")
	send()
	r.SetChannel("adt", fmt.Sprintf(opsRelay+"transform: t.js", first.Port, second.Port))
	opsSame(t, fault.From(r.try(channel.Reload, "adt")).Code, "reload-failed")
	send()
	r.SetChannel("adt", fmt.Sprintf(opsRelay+"transform: t.js", in, second.Port))
	r.do(channel.Reload)
	send()
	opsSame(t, opsGot(first, "MSH.5")+", "+opsGot(second, "MSH.5"), "OLD OLD OLD, NEW")
	opsSame(t, r.audited("channel-reload"), "refused refused refused ok")
	opsSame(t, r.Alarms(), map[string]string{})

	moved := et.FreePort()
	r.SetChannel("adt", fmt.Sprintf(opsRelay, moved, second.Port))
	r.do(channel.Reload)
	opsSame(t, []any{opsListens(in), opsAck(r.dial(moved), opsADT(9))}, []any{false, hl7.AA})
}

func TestReloadGivesTheSourceTheFormatsNewSettings(t *testing.T) {
	const settings = "format: csv\nsource: { http: { port: %d } }\ndelimiter: %q"
	port := et.FreePort()
	r := opsNew(t, "", settings, port, ",")
	r.Start()
	reload := func(delimiter string) {
		r.SetChannel("adt", fmt.Sprintf(settings, port, delimiter))
		r.do(channel.Reload)
	}
	opsHas(t, opsPost(port, "", "a;b\n1;2\n"), "400 ", "delimiter")
	reload(";")
	opsSame(t, opsPost(port, "", "a;b\n1;2\n"), `200 {"ids":[1]}`)
	port = et.FreePort()
	reload("|")
	opsSame(t, opsPost(port, "", "a|b\n1|2\n"), `200 {"ids":[2]}`)
}

func TestReloadAddsAndRemovesAChannel(t *testing.T) {
	r, in, sink := opsNew(t, "", "format: hl7"), et.FreePort(), et.NewSink(t, 0)
	r.Start()
	r.SetChannel("later", fmt.Sprintf(opsRelay, in, sink.Port))
	r.Put("later", opsADT(1))
	opsHas(t, r.Alarms()["channel-not-started"], "added while the engine ran")
	opsSame(t, r.try(channel.Reload, "later"), nil)
	opsSame(t, opsAck(r.dial(in), opsADT(2)), hl7.AA)
	r.awaitSink(sink, 2)
	opsSame(t, r.Alarms(), map[string]string{})

	opsSame(t, os.RemoveAll(r.Path("channels/later")), nil)
	opsSame(t, r.try(channel.Reload, "later"), nil)
	later := et.Must(r.Status(t.Context())).Channels[1]
	opsSame(t, []any{later.State, later.Counts.Delivered, opsListens(in)}, []any{"removed", 2, false})
	opsSame(t, r.replay(opsIDs(1)), "[] 1:no-channel")
	opsSame(t, fault.From(r.try(channel.Reload, "later")).Kind, fault.NotFound)
}

func TestADryRunSendsNothingAndLeavesTheFiles(t *testing.T) {
	r := opsNew(t, "", "source: { file: { dir: ../../in } }\ndestinations: [{ file: { dir: ../../out } }]")
	r.Open().Put("adt", opsADT(1))
	r.Write("in/a.hl7", opsADT(2))
	r.StartWith(engine.RunOptions{Once: true, DryRun: true})
	opsSame(t, []string{r.files("in"), r.files("out"), r.show(2).Message.Status}, []string{"a.hl7", "", "stored"})
	opsSame(t, r.deliveries(1)+" "+r.deliveries(2), "file/1/pending/0 file/1/dry-run/0")
	r.Close()
	r.StartWith(engine.RunOptions{Once: true})
	opsSame(t, []string{r.files("in"), r.files("out"), r.audited("retention")}, []string{"", "1-1.hl7 3-1.hl7", ""})
}

func TestOnceLeavesWhatItCannotDeliver(t *testing.T) {
	r := opsNew(t, "", opsRelay, et.NewSink(t, 0).Port, et.FreePort()) // it opens no listener, so a taken port is no matter
	r.Open().Put("adt", opsADTs(1, 2)...)
	r.StartWith(engine.RunOptions{Once: true})
	opsSame(t, r.deliveries(1)+" "+r.deliveries(2), "lab/1/pending/1 lab/1/pending/0")
}

func TestSIGTERMUnderLoadLosesAndRepeatsNothing(t *testing.T) {
	ebb, in, sink := et.Build(t), et.FreePort(), et.NewSink(t, 0)
	r := opsNew(t, "", "source: { mllp: { port: %d } }\ndestinations: [{ mllp: { port: %d, window: 16 } }]", in, sink.Port)
	process := ebb.Start(t, r.Dir)
	var next atomic.Int64
	var acknowledged sync.Map
	var senders sync.WaitGroup
	for range 8 {
		sender := r.dial(in)
		senders.Go(func() {
			for {
				message := opsADT(int(next.Add(1)))
				if ack, err := sender.Send(message); err != nil {
					return
				} else if ack.Code == hl7.AA {
					acknowledged.Store(message, true)
				}
			}
		})
	}
	r.awaitSink(sink, 200)
	process.Stop()
	senders.Wait()
	r.StartWith(engine.RunOptions{Once: true})
	for _, message := range sink.Received() {
		if _, was := acknowledged.LoadAndDelete(message); !was {
			t.Errorf("%s was delivered twice, or without an ACK", opsField(message, "MSH.10"))
		}
	}
	for message := range acknowledged.Range {
		t.Errorf("%q was acknowledged and not delivered", message)
	}
}
