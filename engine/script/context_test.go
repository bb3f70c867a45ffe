package script

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ebb/engine/format"
	"ebb/engine/format/formats"
)

// module loads an async script that has the module "ebb".
func module(t testing.TB, body string) *Transform {
	t.Helper()
	loaded, err := LoadTransform(project(t, "transform.ts",
		`import { hl7, time, xml } from "ebb"; export default async (msg: any, ctx: any) => { `+body+"\n}"))
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func echoLookup(_ context.Context, l Lookup) (json.RawMessage, error) {
	switch l.Name {
	case "none":
		return nil, nil
	case "down":
		return nil, os.ErrDeadlineExceeded
	}
	return fmt.Appendf(nil, `{"name":%q,"args":%s,"all":%t}`, l.Name, l.Args, l.All), nil
}

func TestContextNamesTheMessage(t *testing.T) {
	in := raw("a")
	in.ID, in.Destination, in.Source = func() uint64 { return 1 << 51 }, "lab", "10.0.0.7:4000"
	expectOutputs(t, transform(t, `return [ctx.id, ctx.destination, ctx.source].join()`), in, "2251799813685248,lab,10.0.0.7:4000")
}

func TestRejectAndReply(t *testing.T) {
	in := v2(admission)
	result, err := transform(t, "ctx.meta.a = 1;\nctx.reject('PID-3 is SECRET'); return msg").Run(t.Context(), in)
	e := expectFailure(t, err, Rejected, "PID-3 is SECRET")
	if e.Reason != "PID-3 is SECRET" || e.Line != 2 || strings.Contains(e.Summary(), "SECRET") || result.Outputs != nil || string(result.Meta) != `{"a":1}` {
		t.Errorf("%+v, %+v", e, result)
	}
	reply := transform(t, `ctx.reply(msg.clone().setField("MSH.5", "LAB")); return msg`)
	_, err = reply.Run(t.Context(), in)
	expectFailure(t, err, Threw, "ctx.reply cannot")
	in.CanReply = true
	if result, err := reply.Run(t.Context(), in); err != nil || string(result.Reply) != toLab(admission) || string(result.Outputs[0]) != admission {
		t.Errorf("%q, %v", result.Reply, err)
	}
}

func TestLookups(t *testing.T) {
	in := raw("a")
	in.Lookup = echoLookup
	expectOutputs(t, module(t, `
		const [a, b] = await Promise.all([ctx.lookup("a", "NORTH"), ctx.lookupAll("b", { mrn: 7 })]);
		return JSON.stringify([a.args, b, await ctx.lookup("none", 1), await ctx.lookupAll("none")])`),
		in, `["NORTH",{"name":"b","args":{"mrn":7},"all":true},null,[]]`)
	in.IsLocal = func(string) bool { return true }
	expectOutputs(t, module(t, `await 0; return (await ctx.lookup("a", "x")).args + (await ctx.lookup("a", "y")).args`), in, "xy")
	_, err := module(t, `try { await ctx.lookup("down", 1) } catch {} return msg`).Run(t.Context(), in)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	_, err = module(t, `return ctx.lookup("a", ctx.meta.missing)`).Run(t.Context(), in)
	expectFailure(t, err, Threw, "not undefined")
}

func TestARunThatWaitsHoldsNoSlot(t *testing.T) {
	script := module(t, `return (await ctx.lookup("a", msg)).args`)
	count := int(slotCount) + 3
	var waiting, all sync.WaitGroup
	waiting.Add(count)
	for i := range count {
		in := raw(fmt.Sprint(i))
		in.Lookup = func(ctx context.Context, l Lookup) (json.RawMessage, error) {
			waiting.Done()
			waiting.Wait()
			return echoLookup(ctx, l)
		}
		all.Go(func() {
			if result, err := script.Run(t.Context(), in); err != nil || string(result.Outputs[0]) != fmt.Sprint(i) {
				t.Errorf("%d: %q, %v", i, result.Outputs, err)
			}
		})
	}
	all.Wait()
}

func TestRunsAreBoundedAndWaitingIsNotCharged(t *testing.T) {
	script := transform(t, `console.log(); return msg`)
	script.timeout = 500 * time.Millisecond // less than the last run waits for its turn
	var running atomic.Int64
	in := raw("a")
	in.Console = func(string) {
		if running.Add(1) > slotCount/2 {
			t.Error("too many runs at once")
		}
		time.Sleep(10 * time.Millisecond)
		running.Add(-1)
	}
	var all sync.WaitGroup
	for range 30 * slotCount {
		all.Go(func() {
			if _, err := script.Run(t.Context(), in); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

func TestTheEnginesMemoryFailsNoScript(t *testing.T) {
	var held [][]byte
	in := raw("fine")
	in.Console = func(string) {
		if len(held) == 2 {
			return
		}
		for !seenByWatchdog() {
			time.Sleep(tick)
		}
		used, _ := heap()
		held = append(held, make([]byte, used+2*maxGrowth)) // never touched, so it takes no real memory
		for !crowdedOut() {
			time.Sleep(tick)
		}
	}
	expectOutputs(t, transform(t, `console.log(); return msg`), in, "fine")
	runtime.KeepAlive(held)
	held = nil
	runtime.GC()
}

func seenByWatchdog() bool {
	watcher.mu.Lock()
	defer watcher.mu.Unlock()
	return watcher.runs[0].seen
}

func TestAnotherOutputFormat(t *testing.T) {
	in := v2(admission)
	in.Output = formats.Named("json")
	expectOutputs(t, transform(t, `return { name: msg.get("PID.5.1") }`), in, `{"name":"Ek"}`)
	_, err := transform(t, `return msg`).Run(t.Context(), in)
	expectFailure(t, err, BadResult, "format is json")

	in.Body = []byte(header + "||||||UNICODE UTF-8\rPID|1||||M\xf8ller")
	_, err = transform(t, `return { name: msg.get("PID.5.1") }`).Run(t.Context(), in)
	expectFailure(t, err, BadResult, "not UTF-8")

	in.Output = formats.Named("raw")
	expectOutputs(t, transform(t, `const b = Uint8Array.fromBase64("AP/4"); return [b, b.subarray(1), b.toBase64()]`), in, "\x00\xff\xf8", "\xff\xf8", "AP/4")
}

func TestAResponseScript(t *testing.T) {
	script := transform(t, `if (msg.status > 201) return ctx.reject(msg.body);
		ctx.meta.kept = [msg.headers.location, msg.headers.get("Location"), msg.json().id].join()`)
	response := Response{Status: 201, Header: http.Header{"Location": {"/7"}}, Body: []byte(`{"id":7}`)}
	if result, err := script.Respond(t.Context(), v2(admission), response); err != nil || string(result.Meta) != `{"kept":"/7,/7,7"}` {
		t.Errorf("%s, %v", result.Meta, err)
	}
	_, err := script.Respond(t.Context(), v2(admission), Response{Status: 202, Body: []byte("later")})
	expectFailure(t, err, Rejected, "later")
}

func TestAScriptDestination(t *testing.T) {
	path := project(t, "send.ts", `import { writeFile } from "node:fs/promises";
		export default async (msg, ctx) => {
			if (msg === "bad") throw new Error("no");
			const row = await ctx.lookup(msg, 1);
			await writeFile("out", row.name);
			return { sent: true };
		}`)
	sender, err := LoadSender(path, HookContext{Dir: filepath.Dir(path)})
	if err != nil {
		t.Fatal(err)
	}
	defer sender.Close()
	send := func(text string) (Result, error) {
		in := raw(text)
		in.Lookup = echoLookup
		return sender.Send(t.Context(), in)
	}
	_, err = send("bad")
	expectFailure(t, err, Threw, "no")
	if _, err := send("down"); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	result, err := send("good")
	written, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "out"))
	if err != nil || string(result.Outputs[0]) != `{"sent":true}` || string(written) != "good" {
		t.Errorf("%q, %q, %v", result.Outputs, written, err)
	}
}

func inChicago(text string) Input {
	zone, _ := format.LoadZone("America/Chicago")
	in := raw(text)
	in.Format = in.Format.With(format.Options{Zone: zone})
	in.Received = time.Date(2024, time.July, 1, 3, 4, 5, 0, time.UTC)
	return in
}

func TestLocalTimeIsTheProjects(t *testing.T) {
	for expression, want := range map[string]string{
		`new Date(2024, 2, 10, 2, 30).toISOString()`:                              "2024-03-10T08:30:00.000Z",
		`new Date(2024, 10, 3, 1, 30).toISOString()`:                              "2024-11-03T06:30:00.000Z",
		`new Date("2024-03-10T02:30").toISOString()`:                              "2024-03-10T08:30:00.000Z",
		`new Date("2024-03-01 10:00").toISOString()`:                              "2024-03-01T16:00:00.000Z",
		`new Date("March 1, 2024").toISOString()`:                                 "2024-03-01T06:00:00.000Z",
		`new Date("03/01/2024 1:00 PM").toISOString()`:                            "2024-03-01T19:00:00.000Z",
		`new Date("2024-03-01").toISOString()`:                                    "2024-03-01T00:00:00.000Z",
		`new Date("2024-03-01T10:00+01:00").toISOString()`:                        "2024-03-01T09:00:00.000Z",
		`new Date(String(ctx.received)).toISOString()`:                            "2024-07-01T03:04:05.000Z",
		`new Date(ctx.received.setMonth(0, 1)).toISOString()`:                     "2024-01-02T04:04:05.000Z",
		`[ctx.received.getDate(), ctx.received.getTimezoneOffset()].join()`:       "30,300",
		`[ctx.received instanceof Date, new Date("x").getHours()].join()`:         "true,NaN",
		`ctx.received.toDateString()`:                                             "Sun Jun 30 2024",
		`time.format(ctx.received)`:                                               "20240630220405-0500",
		`time.format(ctx.received, "iso", "Asia/Kolkata")`:                        "2024-07-01T08:34:05+05:30",
		`time.format(ctx.received, { pattern: "d MMM yyyy 'at' h:mm:ss.SSS a" })`: "30 Jun 2024 at 10:04:05.000 PM",
		`time.format(time.parse("19800102"), "yyyy-MM-dd")`:                       "1980-01-02",
		`time.parse("2024030112", "Europe/Oslo").toISOString()`:                   "2024-03-01T11:00:00.000Z",
		`time.parse("202403011200-0800").toISOString()`:                           "2024-03-01T20:00:00.000Z",
		`time.parse("3/10/2024 02:30", "M/d/yyyy HH:mm").toISOString()`:           "2024-03-10T08:30:00.000Z",
	} {
		t.Run(expression, func(t *testing.T) { expectOutputs(t, module(t, "return "+expression), inChicago("a"), want) })
	}
	for expression, words := range map[string]string{
		`ctx.received.toLocaleString("en-US", { timeZone: "UTC" })`: "time.format",
		`time.format(ctx.received, "America/Chicgo")`:               "neither a time zone",
		`time.format(ctx.received, "iso", "Local")`:                 "not a time zone",
		`time.format(new Date(NaN))`:                                "valid Date",
		`time.parse("20230229")`:                                    "neither",
	} {
		_, err := module(t, "return "+expression).Run(t.Context(), inChicago("a"))
		expectFailure(t, err, Threw, words)
	}
}

func TestTheHL7Module(t *testing.T) {
	in := inChicago(admission)
	in.ID = func() uint64 { return 7 }
	expectOutputs(t, module(t, `return hl7.create("ORU^R01").setField("PID.5", hl7.parse(msg).get("PID.5.1") + "ø")`), in,
		"MSH|^~\\&|||||20240630220405-0500||ORU^R01|7-1|P|2.5||||||UNICODE UTF-8\rPID|||||Ekø\r")
}
