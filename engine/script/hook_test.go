package script

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// lines is a log that a test can wait on.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func loadHook(t *testing.T, source, options string) (hook *Hook, dir string, log lines) {
	t.Helper()
	path := project(t, "hook.ts", source)
	dir, log = filepath.Dir(path), make(lines, 100)
	hook, err := LoadHook(path, json.RawMessage(options), HookContext{Dir: dir, Channel: "lab", Log: slog.New(slog.NewTextHandler(log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(hook.Close)
	return hook, dir, log
}

// listener is a hook whose onEvent has the given body, which starts on line 2.
func listener(t *testing.T, body string) (hook *Hook, dir string, log lines) {
	t.Helper()
	return loadHook(t, `import * as fs from "fs/promises"; import path from "node:path"; export default (options, context) => ({ async onEvent(event) {`+"\n"+body+"\n} })", "")
}

func tell(t *testing.T, hook *Hook, event string) {
	t.Helper()
	if err := hook.OnEvent(t.Context(), json.RawMessage(event)); err != nil {
		t.Fatal(err.(*Error).Full()) //nolint:errorlint // an open hook returns nothing else
	}
}

func expectFile(t *testing.T, dir, name, want string) {
	t.Helper()
	if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || string(got) != want {
		t.Fatalf("%s: %v\n got %q\nwant %q", name, err, got, want)
	}
}

func TestHookWithOptionsAndTypesFromElsewhere(t *testing.T) {
	hook, dir, _ := loadHook(t, `
		import type { HookFactory } from "some-other-engine";
		import { join } from "path";
		import { writeFile } from "node:fs/promises";
		export default (async ({ name }, { dir, channel }) => ({
			prefix: channel,
			onEvent({ entry }) { return writeFile(join(dir, name), this.prefix + " " + entry.id) },
		})) satisfies HookFactory;`, `{"name": "last.txt"}`)
	tell(t, hook, `{"type": "audit", "entry": {"id": 12}}`)
	expectFile(t, dir, "last.txt", "lab 12")
	if !hook.HasOnEvent() || hook.HasBeforeDelete() || hook.BeforeDelete(t.Context(), json.RawMessage("[]")) != nil {
		t.Error("the hook has onEvent alone")
	}
}

func TestAHookMayImportTypesFromAPackageThatIsNotInstalled(t *testing.T) {
	hook, dir, _ := loadHook(t, `import type { Factory } from "@another/engine";
		import * as fs from "node:fs/promises";
		import { resolve } from "node:path";
		const factory = ({ file }, { dir }) => ({
			async onEvent(e) {
				if (e.type === "audit") await fs.appendFile(resolve(dir, file), JSON.stringify(e) + "\n");
			},
		});
		export default factory satisfies Factory<{ file: string }>;`, `{"file": "audit.jsonl"}`)
	for _, event := range []string{`{"type":"audit","entry":{"id":1}}`, `{"type":"received"}`, `{"type":"audit"}`} {
		tell(t, hook, event)
	}
	expectFile(t, dir, "audit.jsonl", `{"type":"audit","entry":{"id":1}}`+"\n"+`{"type":"audit"}`+"\n")
}

func TestBeforeDeleteFinishesItsWorkEvenWhenItFails(t *testing.T) {
	hook, dir, _ := loadHook(t, `import { unlink } from "node:fs/promises";
		export default () => ({ beforeDelete: (records) => Promise.all(records.map(({ record }) =>
			unlink(record.file))) })`, "")
	records := `[{"record": {"file": "MARKER"}}`
	for i := range 100 {
		records += fmt.Sprintf(`,{"record": {"file": "%d.wav"}}`, i)
		if err := os.WriteFile(fmt.Sprintf("%s/%d.wav", dir, i), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	e := expectFailure(t, hook.BeforeDelete(t.Context(), json.RawMessage(records+"]")), Threw, "ENOENT")
	if left, _ := filepath.Glob(dir + "/*.wav"); len(left) > 0 || e.Error() != "hook.ts:3: the script threw: Error" {
		t.Errorf("%d files left; %v", len(left), e)
	}
}

func TestFiles(t *testing.T) {
	hook, dir, _ := listener(t, `
		const code = (p) => p.then(() => "ok", (e) => e.code);
		await fs.mkdir("a/b", { recursive: true });
		await fs.writeFile("a/one", "ø");
		await fs.appendFile("a/one", new Uint8Array([0, 33, 0]).subarray(1, 2));
		await fs.rename("a/one", "a/two");
		await fs.writeFile("a/empty", "");
		const info = await fs.stat("a/two"), bytes = await fs.readFile("a/two");
		await fs.writeFile("out", [
			await fs.readFile("a/two", "utf8"), bytes.length, bytes.toString(), info.size, info.isFile(), await fs.readdir("a"),
			(await fs.readdir("a", { withFileTypes: true }))[0].isDirectory(), (await fs.readFile("a/empty")).length,
			await code(fs.mkdir("a")), await code(fs.rm("a")), await code(fs.rm("none")), await code(fs.rm("none", { force: true })),
			await code(fs.readFile("a")), await code(fs.stat("a/two/x")), await code(fs.writeFile("a/two", "", { flag: "wx" })),
			await code(fs.rm("", { recursive: true })), await code(fs.rm(undefined, { recursive: true })),
			await code(fs.rm("a", { recursive: true })), await code(fs.stat("a")),
		].join(" "));`)
	tell(t, hook, "{}")
	expectFile(t, dir, "out", "ø! 3 ø! 3 true b,empty,two true 0 EEXIST ERR_FS_EISDIR ENOENT ok EISDIR ENOTDIR EEXIST ENOENT ERR_INVALID_ARG_TYPE ok ENOENT")
	if info, err := os.Stat(dir + "/out"); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("%v, %v", info, err)
	}
}

func TestPaths(t *testing.T) {
	hook, dir, _ := listener(t, `await fs.writeFile("out", [
		path.join("a", "", "../..", "b/"), path.join(), path.resolve("x", "/a", "b", "../c/"), path.resolve("x") === context.dir + "/x",
		path.normalize("/../a//./b"), path.dirname("/a"), path.dirname("a/b/"), path.dirname("a"), path.basename("/a/b.txt/", ".txt"),
		path.extname("a.tar.gz"), path.extname(".rc"), path.relative("/a/b", "/a/c/d")].join(" "))`)
	tell(t, hook, "{}")
	expectFile(t, dir, "out", "../b/ . /a/c true /a/b / a . b .gz  ../c/d")
}

func TestFetchEnvironmentAndConsole(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("X-Seen", r.Method+r.Header.Get("X-Token"))
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(body)
	}))
	t.Setenv("SINK", server.URL)
	hook, _, log := listener(t, `const answer = await fetch(process.env.SINK, { method: "post", headers: { "X-Token": 7 }, body: JSON.stringify(event) });
		console.warn(answer.ok, answer.status, answer.headers.get("x-seen"), (await answer.json()).type)`)
	tell(t, hook, `{"type": "started"}`)
	if line := <-log; !strings.Contains(line, "level=WARN") || !strings.Contains(line, "true 201 POST7 started") {
		t.Error(line)
	}
	server.Close()
	expectFailure(t, hook.OnEvent(t.Context(), json.RawMessage("{}")), Threw, "hook.ts:2: the script threw: TypeError: fetch failed")
}

func TestCallsTakeTurns(t *testing.T) {
	hook, dir, _ := listener(t, `await fs.appendFile("out", "("); await new Promise((go) => setTimeout(go, 1)); fs.appendFile("out", ")")`)
	var all sync.WaitGroup
	for range 10 {
		all.Go(func() {
			if err := hook.OnEvent(t.Context(), json.RawMessage("{}")); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	expectFile(t, dir, "out", strings.Repeat("()", 10))
}

func TestAHookWorksAgainAfterAFailure(t *testing.T) {
	for fault, kind := range map[string]Kind{
		`for (;;) {}`:                                    TimedOut,
		`await fs.stat("."); for (;;) {}`:                TimedOut,
		`await new Promise((go) => setTimeout(go, 1e6))`: TimedOut,
		`await new Promise(() => {})`:                    BadResult,
		`await fs.stat("."); const f = () => f(); f()`:   TooDeep,
		`throw new Error("no")`:                          Threw,
	} {
		t.Run(fault, func(t *testing.T) {
			hook, dir, _ := listener(t, `if (event.bad) { `+fault+` } await fs.appendFile("out", "ok")`)
			limit := time.Minute
			if kind == TimedOut {
				limit = 50 * time.Millisecond
			}
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			expectFailure(t, hook.OnEvent(ctx, json.RawMessage(`{"bad": true}`)), kind, "")
			tell(t, hook, "{}")
			expectFile(t, dir, "out", "ok")
		})
	}
}

func TestFailuresInTheBackgroundAreLoggedWithoutTheirText(t *testing.T) {
	for _, fault := range []string{`setTimeout(() => { throw new Error("MARKER") }, 1)`, `fs.unlink("MARKER")`} {
		hook, _, log := listener(t, `clearTimeout(setTimeout(() => console.log("cleared"), 0)); `+fault)
		tell(t, hook, "{}")
		if line := <-log; !strings.Contains(line, "hook.ts:2: the script threw") || strings.Contains(line, "MARKER") {
			t.Error(line)
		}
	}
}

func TestAHookThatDoesNotLoadSaysWhy(t *testing.T) {
	for source, words := range map[string]string{
		`export default { onEvent() {} }`:                                "not a function",
		`export default () => {}`:                                        "must return an object",
		`export default () => ({ beforeDelete: true })`:                  "are functions",
		"export default (options) => {\n return options.a.b }":           "hook.ts:2: the script does not load: it threw: TypeError",
		`import { cp } from "node:fs/promises"; export default cp`:       `"cp"`,
		`import { exec } from "node:child_process"; export default exec`: "is not available",
	} {
		_, err := LoadHook(project(t, "hook.ts", source), nil, HookContext{})
		expectFailure(t, err, Invalid, words)
	}
}
