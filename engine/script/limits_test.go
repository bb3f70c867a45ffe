package script

import (
	"strings"
	"testing"
	"time"

	"github.com/dlclark/regexp2/v2"
)

// faulty misbehaves on the message "bad". Its global shows whether the runtime was thrown away.
func faulty(t *testing.T, fault string) *Transform {
	return transform(t, `if (msg !== "bad") return globalThis.dirty ?? "clean"; globalThis.dirty = "dirty";`+"\n"+fault)
}

func TestARunawayFailsOnlyItsMessage(t *testing.T) {
	for fault, kind := range map[string]Kind{
		`for (;;) {}`: TimedOut,
		`for (;;) try { for (;;) {} } catch {} finally { continue }`: TimedOut,
		`return (async () => { for (;;) await 0 })()`:                TimedOut,
		`throw { toJSON() { for (;;) {} } }`:                         TimedOut,
		`const f = () => f() + 1; return f()`:                        TooDeep,
		`const f = () => [1].map(f); return f()`:                     TooDeep,
		`const f = async () => { await f() }; return f()`:            TooDeep,
		`const o = { toString() { return "" + o } }; return "" + o`:  TooDeep,
		`const a = []; for (;;) a.push("x".repeat(1 << 20))`:         OutOfMemory,
	} {
		t.Run(fault, func(t *testing.T) {
			script := faulty(t, fault)
			script.timeout = time.Minute
			if kind == TimedOut {
				script.timeout = 50 * time.Millisecond
			}
			_, err := script.Run(t.Context(), raw("bad"))
			expectFailure(t, err, kind, "")
			script.timeout = time.Minute
			expectOutputs(t, script, raw("good"), "clean")
		})
	}
}

func TestARegexpThatGivesUpIsNeverReadAsNoMatch(t *testing.T) {
	defer func(usual time.Duration) { regexp2.DefaultMatchTimeout = usual }(regexp2.DefaultMatchTimeout)
	regexp2.DefaultMatchTimeout = 700 * time.Millisecond
	script := transform(t, `return /^(?=a)(a|aa|a{1,3})+\1$/.test(msg) ? msg : null`)
	script.timeout = 20 * time.Millisecond
	_, err := script.Run(t.Context(), raw(strings.Repeat("a", 80)+"!"))
	expectFailure(t, err, TimedOut, "regular expression")
}

func TestBuiltinsRefuseHugeSizes(t *testing.T) {
	for _, fault := range []string{
		`"x".repeat(2 ** 31)`, `"x".padStart(2 ** 31)`, `"x".padEnd(2 ** 31, "ab")`,
		`Array(2 ** 31).fill(0)`, `Array(2 ** 31).join("x")`, `Array(1e5).fill("x".repeat(1e6)).join("")`,
		`Array.from({ length: 2 ** 31 })`, `[...Array(2 ** 31)]`, `[...Array(2 ** 31).keys()]`, `Array(2 ** 31).indexOf(1)`,
		`Math.max.apply(null, Array(2 ** 31))`, `new ArrayBuffer(2 ** 33)`, `new Float64Array(2 ** 26)`,
		`(s => { for (;;) s += s })("x")`, `(() => { var s = "x"; for (let i = 0; i < 40; i++) s = s + s; return s })()`,
		`new (class { f(s = "x") { switch (1) { case 1: try { throw 0 } catch { for (;;) s += s } } } })().f()`,
		`(s => { for (;;) s = s.concat(s) })("x")`, `[].concat(Array(2 ** 31))`,
		`new Uint8Array({ length: 2 ** 33 })`, `(a => (a.push(a), a.flat(Infinity)))([])`,
		`JSON.stringify(Array(1e5).fill("x".repeat(1e6)))`, `"x".repeat(1e5).replaceAll("x", "y".repeat(1e6))`,
		`"x".repeat(1e5).replace(/x/g, "y".repeat(1e6))`, `"x".repeat(1e5).replaceAll(/x/g, "$'")`,
		`"x".repeat(1e6).replace(/.*/, "$&".repeat(1e4))`,
	} {
		t.Run(fault, func(t *testing.T) {
			script := faulty(t, "return "+fault)
			script.timeout = time.Minute
			_, err := script.Run(t.Context(), raw("bad"))
			expectFailure(t, err, Threw, "transform.ts:2: the script threw: RangeError")
		})
	}
}

func TestALargeTextWithFewMatchesIsReplaced(t *testing.T) {
	expectOutputs(t, transform(t, `return String(("x".repeat(1e6) + "ab").replace(/(a)b/g, "$1" + "y".repeat(1e3)).length)`), raw("m"), "1001001")
}

func TestCappedBuiltinsStillWork(t *testing.T) {
	expectOutputs(t, transform(t, `
		class Bytes extends Uint8Array {}
		const cycle = [1]; cycle.push(cycle);
		return ["ab".repeat(2), "7".padStart(3, "0"), [...Array(3).keys()].join(), [[1, [2]], 3].flat(9).join("-"),
			String(new Bytes([1, 2]) instanceof Uint8Array), Uint8Array.from([1, 2]).join(), String(cycle),
			JSON.stringify({ a: 1, b: 2 }, (k, v) => (k === "a" ? undefined : v), 1), JSON.stringify({ a: 1, b: 2 }, ["a"]),
			JSON.parse('{"a":"x"}').a, "a-b-c".replaceAll("-", "+")]`),
		raw("x"), "abab", "007", "0,1,2", "1-2-3", "true", "1,2", "1,", "{\n \"b\": 2\n}", `{"a":1}`, "x", "a+b+c")
}

func TestASlowRunOutlivesAGreedyNeighbour(t *testing.T) {
	slow := transform(t, `console.log("started"); return msg`)
	greedy := transform(t, `const a = []; for (;;) a.push("x".repeat(1 << 20))`)
	slow.timeout, greedy.timeout = time.Minute, time.Minute
	failure := make(chan error, 1)
	runs := 0
	in := raw("fine")
	in.Console = func(string) {
		if runs++; runs == 1 {
			// This run is under way for as long as the greedy one's first.
			go func() { _, err := greedy.Run(t.Context(), raw("x")); failure <- err }()
			for !crowdedOut() && len(failure) == 0 {
				time.Sleep(tick)
			}
		}
	}
	expectOutputs(t, slow, in, "fine")
	expectFailure(t, <-failure, OutOfMemory, "")
}

func crowdedOut() bool {
	watcher.mu.Lock()
	defer watcher.mu.Unlock()
	for _, w := range watcher.runs {
		if w.stopped() != "" {
			return true
		}
	}
	return false
}
