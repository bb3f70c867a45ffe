package engine_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	ct "ebb/engine/connector/connectortest"
	et "ebb/engine/enginetest"
	"ebb/engine/search"
)

const opsNotingHook = `import { appendFile } from "node:fs/promises";
export default (options) => ({
  onEvent: (e) => appendFile(options.file, [e.type, e.channel, e.message, e.destination].filter(Boolean).join(":") + " "),
});`

func TestHooksGetTheEventsTheyAskFor(t *testing.T) {
	r := opsNew(t, "hooks: [{ module: note.js, options: { file: project.txt }, events: [started, failed, filtered, stopped] }]",
		"transform: t.js\nstorage: { content: dropAfterDelivery }\ndestinations: [{ file: { dir: ../../out } }]\nhooks: [{ module: ../../note.js, options: { file: own.txt } }]")
	r.SetChannel("other", "format: hl7")
	r.Write("note.js", opsNotingHook)
	r.script("t.js", `return msg.get("MSH.10") === "C1" ? null : msg`)
	r.Start().Put("other", "junk")
	r.Put("adt", opsADTs(1, 2)...)
	ct.Eventually(t, "the hook has the drop", func() bool { return strings.Contains(r.read("own.txt"), "content-dropped") })
	r.Close()
	opsSame(t, r.read("project.txt"), "started failed:other:1 filtered:adt:2 stopped ")
	opsSame(t, slices.Sorted(strings.FieldsSeq(r.read("own.txt"))),
		[]string{"content-dropped:adt:3", "delivered:adt:3:file", "filtered:adt:2", "received:adt:2", "received:adt:3", "started", "stopped"})
}

func TestAFailingHookIsLoggedAndBlocksNothing(t *testing.T) {
	r := opsNew(t, `hooks:
  - { name: throws, module: throws.js }
  - { name: hangs, module: hangs.js, timeout: 50ms, events: [received] }`, "destinations: [{ file: { dir: ../../out } }]")
	r.Write("throws.js", `export default () => ({ onEvent() { throw new Error("no") } })`)
	r.Write("hangs.js", `export default () => ({ onEvent: () => new Promise((done) => setTimeout(done, 1e7)) })`)
	r.Start().Put("adt", opsADT(1), "junk")
	r.await("delivered", 1)
	opsSame(t, r.clear(opsIDs(2))+r.audited("clear"), "[2]ok")
	ct.Eventually(t, "each failure is logged", func() bool {
		return strings.Count(r.Log.String(), "hook-failed hook=hangs") == 2 && strings.Contains(r.Log.String(), "hook-failed hook=throws event=audit")
	})
}

func TestAWebhookGetsEventsWithoutContent(t *testing.T) {
	var posted et.Buffer
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&posted, r.Body) }))
	t.Cleanup(server.Close)
	r := opsNew(t, fmt.Sprintf("hooks: [{ webhook: { url: %q }, events: [failed, audit] }]", server.URL), "transform: t.js")
	r.script("t.js", `throw new Error(msg.get("PID.5.1"))`)
	r.Open().Put("adt", opsADT(1))
	r.show(1)
	r.Close()
	opsHas(t, posted.String(), `"type":"failed"`, `"code":"transform"`, `"type":"audit"`, `"action":"content-view"`)
	opsSame(t, strings.Contains(posted.String(), "CANARY"), false)
}

func TestATypeScriptHookCopiesAuditEntriesToAFile(t *testing.T) {
	r := opsNew(t, "hooks: [{ module: ./hooks/copy.ts, events: [audit], options: { file: entries.log } }]", "format: hl7")
	r.Write("hooks/copy.ts", `import { appendFile } from "node:fs/promises";
import { join } from "node:path";
import type { HookFactory } from "ebb";

export default ((options, context) => {
  const copy = join(context.dir, options.file);
  return {
    async onEvent(event) {
      if (event.type === "audit") await appendFile(copy, JSON.stringify(event) + "\n");
    },
  };
}) satisfies HookFactory<{ file: string }>;`)
	r.Open().Count(search.Filter{})
	r.Close()
	opsHas(t, r.read("entries.log"), `"type":"audit"`, `"action":"search"`)
}
