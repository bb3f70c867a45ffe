package admin

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ebb/engine/access"
	"ebb/engine/config"
	"ebb/engine/fault"
	"ebb/engine/records"
)

// grants is written out apart from the route table, so that a change to who may do what is made twice.
var grants = []struct{ request, body, allowed string }{
	{"GET /api/status", "", "viewer operator auditor legal"},
	{"GET /api/stats", "", "viewer operator auditor"},
	{"POST /api/admin/export", `{"tenant":"a","reason":"r"}`, ""},
	{"GET /api/messages?fields=mrn", "", "operator one-channel one-tenant"},
	{"POST /api/channels/reload", "", "operator"},
	{"GET /metrics", "", "viewer operator auditor legal"},
	{"GET /api/whoami", "", "viewer writer operator auditor legal one-channel one-tenant"},
	{"POST /api/sign-out", "", "viewer writer operator auditor legal one-channel one-tenant"},
	{"GET /api/openapi.json", "", "viewer writer operator auditor legal one-channel one-tenant"},
	{"POST /api/channels/lab/control/pause", "", "operator one-channel"},
	{"POST /api/channels/other/control/pause", "", "operator"},
	{"POST /api/channels/lab/messages", "x", "writer one-channel one-tenant"},
	{"POST /api/channels/other/messages", "x", "writer one-tenant"},
	{"GET /api/messages", "", "viewer operator one-channel one-tenant"},
	{"GET /api/messages?channel=other", "", "viewer operator one-tenant"},
	{"GET /api/messages?text=x", "", "operator one-channel one-tenant"},
	{"POST /api/call/messages", `{"channel":"other"}`, "viewer operator one-tenant"},
	{"POST /api/call/messages", `{"text":"x"}`, "operator one-channel one-tenant"},
	{"GET /api/messages/1", "", "viewer operator one-channel one-tenant"},
	{"GET /api/messages/1?content=true", "", "operator one-channel one-tenant"},
	{"GET /api/messages/1/raw", "", "operator one-channel one-tenant"},
	{"POST /api/messages/replay", `{"ids":[1]}`, "operator one-channel one-tenant"},
	{"POST /api/messages/clear", `{"channel":"other"}`, "operator one-tenant"},
	{"POST /api/messages/verify", "", "operator one-channel one-tenant"},
	{"POST /api/admin/retention/run", "", ""},
	{"POST /api/admin/retention/run", `{"dryRun":false}`, ""},
	{"POST /api/admin/retention/run", `{"dryRun":true}`, "auditor legal"},
	{"GET /api/policy", "", "auditor legal"},
	{"GET /api/holds", "", "auditor legal"},
	{"POST /api/holds", `{"channel":"lab","reason":"r"}`, "legal"},
	{"POST /api/holds/1/release", `{"reason":"r"}`, "legal"},
	{"POST /api/admin/purge", `{"tenant":"acme"}`, ""},
	{"GET /api/tenants/closed", "", "operator auditor"},
	{"POST /api/tenants/reopen", `{"tenant":"acme"}`, ""},
	{"GET /api/receipts", "", "auditor"},
	{"GET /api/receipts/1", "", "auditor"},
	{"POST /api/archives/forget", `{"file":["f"],"reason":"lost"}`, ""},
	{"GET /api/archives", "", "auditor"},
	{"POST /api/archives/verify", "", "auditor"},
	{"GET /api/archives/content?file=f", "", ""},
	{"POST /api/archives/restore", `{"file":"f"}`, ""},
	{"GET /api/audit", "", "auditor"},
	{"GET /api/audit/export", "", "auditor"},
	{"GET /api/audit/key", "", "auditor"},
	{"POST /api/audit/verify", "", "auditor"},
	{"GET /api/channels/lab/records", "", "writer operator one-channel one-tenant"},
	{"GET /api/channels/other/records", "", "writer operator one-tenant"},
	{"GET /api/channels/other/records/k", "", "writer operator one-tenant"},
	{"PUT /api/channels/other/records/k", "{}", "writer one-tenant"},
	{"PATCH /api/channels/other/records/k", "{}", "writer one-tenant"},
	{"DELETE /api/channels/other/records/k", "", "writer one-tenant"},
	{"POST /api/call/putRecord", `{"channel":"other","key":"k","record":{}}`, "writer one-tenant"},
	{"GET /api/channels/other/changes", "", "writer operator one-tenant"},
	{"POST /api/admin/check", "", ""},
	{"POST /api/admin/rebuild", "", ""},
	{"POST /api/admin/migrate", "", ""},
	{"POST /api/admin/rekey", "", ""},
	{"POST /api/admin/backup", "", ""},
}

func TestEachRoleAgainstEachRoute(t *testing.T) {
	r := newRig(t, nil)
	covered := map[string]bool{}
	for _, g := range grants {
		for _, token := range []string{"", "wrong", "viewer", "writer", "operator", "auditor", "legal", "admin", "one-channel", "one-tenant"} {
			want, actor := http.StatusForbidden, token
			switch {
			case token == "" || token == "wrong":
				want, actor = http.StatusUnauthorized, "unknown"
			case token == "admin" || slices.Contains(strings.Fields(g.allowed), token):
				want = http.StatusOK
			}
			r.handler.denials.Flush()
			r.expect(token, g.request, g.body, want, "")
			calls, denials := r.take()
			if want == http.StatusOK {
				if len(denials) > 0 || len(calls) > 0 && calls[0].caller.Actor != actor {
					t.Errorf("%s as %s: calls %v, denials %v", g.request, token, calls, denials)
				}
			} else if len(calls) > 0 || len(denials) != 1 || denials[0].Actor != actor || denials[0].Peer != "127.0.0.1" {
				t.Errorf("%s as %q: calls %v, denials %v", g.request, token, calls, denials)
			} else {
				covered[denials[0].Operation] = true
			}
		}
	}
	for _, route := range withBuiltins(routes) {
		if !covered[route.id] && !route.public {
			t.Errorf("%s was never refused", route.id)
		}
	}
}

func TestAnUnsetTokenLetsNobodyIn(t *testing.T) {
	r := newRig(t, nil)
	for _, value := range []string{"Bearer", "Bearer  ", "Basic admin", "admin"} {
		if status, header, _, _ := r.ask("", "GET /api/whoami", "", "Authorization", value); status != 401 || header.Get("WWW-Authenticate") == "" {
			t.Errorf("%q: %d %v", value, status, header)
		}
	}
}

func TestCallerSees(t *testing.T) {
	c := access.Caller{Channels: []string{"lab"}, Tenants: []string{"acme"}}
	if !c.Sees("lab", "acme") || c.Sees("lab", "") || c.Sees("lab", "other") || c.Sees("other", "acme") || !(access.Caller{}).Sees("any", "") {
		t.Error("narrowing is wrong")
	}
}

func TestLocalActorIsTheUser(t *testing.T) {
	want := "uid:" + strconv.Itoa(os.Geteuid())
	if me, err := user.LookupId(strconv.Itoa(os.Geteuid())); err == nil {
		want = me.Username
	}
	t.Setenv("USER", "someone-else")
	newRig(t, nil).eachClient(func(t *testing.T, c *Client) {
		got, err := c.Whoami(t.Context())
		must(t, err)
		if local := c.token == ""; got.Role != access.Admin || got.Local != local || local && got.Actor != want {
			t.Errorf("got %+v", got)
		}
	})
}

func TestGroupsGiveRoles(t *testing.T) {
	group, err := user.LookupGroupId("1")
	if err != nil {
		t.Skip("this system has no group 1")
	}
	a := &authenticator{settings: config.Admin{Groups: map[string]string{group.Name: "operator", "no-such-group": "admin"}}}
	if c, roles, err := a.identifyPeer(peer{54321, 1}); err != nil || !slices.Equal(roles, []access.Role{operator}) || c.Actor != "uid:54321" {
		t.Errorf("a member: %+v, %v", c, err)
	}
	for _, p := range []peer{{54321, 54321}, unknownPeer} {
		_, _, err := a.identifyPeer(p)
		wantCode(t, err, fault.CodeForbidden)
	}
	both := []access.Role{access.Viewer, access.Auditor, access.Operator}
	if bestRole(both, routeByID("audit")) != access.Auditor || bestRole(both, routeByID("show")) != access.Operator {
		t.Error("a user in two groups lacks the role of one")
	}
}

func TestAFloodIsCountedNotListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fake{}
		d := f.newHandler(Options{}).denials
		for range 2 {
			for i := range 5000 {
				d.Add(access.Denial{Actor: "unknown", Code: fault.CodeUnauthorized, Operation: "status", Peer: strconv.Itoa(i)})
			}
			d.Add(access.Denial{Actor: "ops", Code: fault.CodeForbidden, Operation: "purge", Peer: "socket"})
			time.Sleep(time.Minute + time.Second)
			_, denials := f.take()
			by := map[string]int{}
			for _, d := range denials {
				by[d.Actor] += d.Count
			}
			if len(denials) != 32 || by["unknown"] != 5000 || by["ops"] != 1 {
				t.Errorf("%d entries, counting %v", len(denials), by)
			}
		}
	})
}

func TestCountedRefusalsAreWrittenAtShutdown(t *testing.T) {
	r := newRig(t, nil)
	for range denialsAtOnce + 5 {
		r.expect("wrong", "GET /api/status", "", 401, `"code":"unauthorized"`)
	}
	r.stop()
	if _, denials := r.take(); len(denials) != denialsAtOnce+1 || denials[denialsAtOnce].Count != 5 {
		t.Errorf("got %v", denials)
	}
}

func TestTheLogHoldsNoIdentifier(t *testing.T) {
	var log bytes.Buffer
	f := &fake{answer: func(_ context.Context, _ access.Caller, request any) (any, error) {
		if r, ok := request.(records.RecordRequest); ok {
			panic(r.Key)
		}
		return nil, errors.New("cannot read MARKER")
	}}
	r := newRigWith(t, f, Options{Access: testAccess(), Log: slog.New(slog.NewTextHandler(&log, nil))}, nil)
	r.expect("admin", "GET /api/messages?where=mrn=MARKER", "", 500, "cannot read")
	r.expect("admin", "GET /api/channels/c/records/MARKER", "", 500, "bug")
	r.stop()
	if text := log.String(); strings.Contains(text, "MARKER") || !strings.Contains(text, "operation=getRecord") || !strings.Contains(text, "operation=messages") {
		t.Errorf("the log: %s", text)
	}
}
