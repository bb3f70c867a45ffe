package admin

import (
	"context"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"ebb/engine/access"
	"ebb/engine/fault"
	"ebb/engine/purge"
	"ebb/engine/query"
	"ebb/engine/receive"
	"ebb/engine/records"
	"ebb/engine/search"
	"ebb/engine/sweep"
)

func TestBadRequestsNeverReachTheEngine(t *testing.T) {
	r := newRig(t, nil)
	const purge = "POST /api/admin/purge"
	for _, c := range []struct {
		request, body string
		status        int
		cause         string
	}{
		{purge, `{"channel":"lab","tenat":"acme"}`, 400, `no key \"tenat\"`},
		{purge, `{"channel":"lab","Tenant":"acme"}`, 400, `no key \"Tenant\"`},
		{purge, `{"channel":"lab","tenant":""}`, 400, "tenant is empty"},
		{purge, `{"channel":"lab","tenant":null}`, 400, "tenant is empty"},
		{purge, `{"channel":"lab","message":0}`, 400, "message must be"},
		{purge, `{"channel":"lab","message":-1}`, 400, "message must be"},
		{purge, `{"channel":"lab","message":"7"}`, 400, "message must be"},
		{purge, `{"channel":"lab","where":[]}`, 400, "where is empty"},
		{purge, `{"channel":"lab","where":[null]}`, 400, "where is empty"},
		{purge, `{"channel":"lab","where":["mrn="]}`, 400, "FIELD=VALUE"},
		{purge, `{"channel":"lab","where":{"mrn":"1"}}`, 400, "where must be a list"},
		{purge, `{"tenant":"a","\u0074enant":"b"}`, 400, "tenant is given twice"},
		{purge, `{"channel":"lab"} {"tenant":"a"}`, 400, "not JSON"},
		{purge, "{\"tenant\":\"M\xf8ller\"}", 400, "not UTF-8"},
		{purge, `[]`, 400, "not a JSON object"},
		{purge, strings.Repeat("[", 1<<19), 400, "not JSON"},
		{purge, strings.Repeat(" ", maxJSON+1), 413, "over the limit"},
		{purge, `{"reason":"r","yes":true}`, 400, "selector is empty"},
		{purge, "", 400, "selector is empty"},
		{purge, `{"tenant":"a","yes":true}`, 400, "reason is needed"},
		{purge, `{"where":["mrn=AB12"],"reason":"erase ab12"}`, 409, "reason-has-identifier"},
		{purge + "?tenant=acme", `{"channel":"lab"}`, 400, "no query parameter"},
		{"POST /api/holds", `{"tenant":"a","reason":" "}`, 400, "reason is needed"},
		{"POST /api/admin/retention/run?dryRun=true", "", 400, "no query parameter"},
		{"POST /api/admin/retention/run", `{"dry_run":true}`, 400, "takes dryRun, at"},
		{"POST /api/admin/retention/run", `{"dryRun":null}`, 400, "dryRun must be true or false"},
		{"POST /api/admin/retention/run", `{"at":"2030-01-01"}`, 400, "only a dry run"},
		{"POST /api/admin/rekey", `{"dryRun":true}`, 400, "no key"},
		{"POST /api/messages/replay", `{"yes":true}`, 400, "either by ids or by a filter"},
		{"POST /api/messages/clear", `{"ids":[1],"status":"failed"}`, 400, "either by ids or by a filter"},
		{"GET /api/messages?chanel=lab", "", 400, "takes channel, status"},
		{"GET /api/messages?tenant=", "", 400, "tenant is empty"},
		{"GET /api/messages?tenant=a&tenant=b", "", 400, "twice"},
		{"GET /api/messages?tenant=a;b", "", 400, "query cannot be read"},
		{"GET /api/messages?tenant=M%F8ller", "", 400, "not UTF-8"},
		{"GET /api/messages?limit=1001", "", 400, "from 1 to 1000"},
		{"GET /api/messages?limit=0", "", 400, "from 1"},
		{"GET /api/messages?status=done", "", 400, "use one of pending"},
		{"GET /api/messages?since=yesterday", "", 400, "not a time"},
		{"GET /api/messages?since=1d&until=7d", "", 400, "swap them"},
		{"GET /api/messages/abc", "", 400, "id must be"},
		{"GET /api/audit?action=veiw", "", 400, "no audit action"},
		{"POST /api/channels/lab/control/kill", "", 400, "no channel action"},
		{"PUT /api/channels/lab/records/k", strings.Repeat("x", 1<<10+1), 413, "1024 bytes"},
		{"DELETE /api/channels/lab/records/a/../b", "", 404, "no-route"},
		{"DELETE /api/channels/lab/records/", "", 404, "no-route"},
		{"POST /api/call/messages", `{"tenant":""}`, 400, "tenant is empty"},
		{"POST /api/call/messages?tenant=a", "", 400, "no query parameter"},
		{"POST /api/call/deleteRecord", `{"channel":"lab"}`, 400, "key is missing"},
		{"POST /api/call/records", "", 400, "channel is missing"},
		{"POST /api/call/putRecord", `{"channel":"c","key":"k","record":"` + strings.Repeat("x", 1<<10) + `"}`, 413, "1024 bytes"},
		{"GET /api/nothing", "", 404, "no-route"},
		{"GET /api/admin/purge", "", 405, "only POST"},
	} {
		r.expect("admin", c.request, c.body, c.status, c.cause)
		if calls, _ := r.take(); len(calls) > 0 {
			t.Errorf("%s %.80s reached the engine as %+v", c.request, c.body, calls[0].request)
		}
	}
}

func TestRequestsAsPeopleWriteThem(t *testing.T) {
	r := newRig(t, nil)
	for _, c := range []struct {
		request, body string
		want          any
	}{
		{"POST /api/admin/purge", "\ufeff{\r\n\"where\": [\"mrn=a=b\"]\r\n}\r\n", purge.PurgeRequest{Selector: search.Selector{Where: search.Where{{Field: "mrn", Value: "a=b"}}}}},
		{"POST /api/call/putRecord", `{"channel":"c", "key":"a/b", "record": {"n": 1.10} }`, records.WriteRequest{
			RecordRequest: records.RecordRequest{Channel: "c", Key: "a/b"}, Body: []byte(`{"n": 1.10}`),
		}},
		{"POST /api/admin/retention/run", "\n", sweep.RetentionRequest{}},
		{"GET /api/messages?where=a=1&where=b=2&since=2026-11-07T13:00:00+01:00", "", query.MessagesRequest{
			Filter: search.Filter{Where: search.Where{{Field: "a", Value: "1"}, {Field: "b", Value: "2"}}, Since: search.Time{Time: time.Date(2026, 11, 7, 12, 0, 0, 0, time.UTC)}},
			Page:   search.Page{Limit: 50},
		}},
	} {
		r.expect("admin", c.request, c.body, 200, "")
		if calls, _ := r.take(); len(calls) != 1 || !reflect.DeepEqual(calls[0].request, c.want) {
			t.Errorf("%s: got %+v, want %+v", c.request, calls, c.want)
		}
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { return len(p), nil }

func TestOnlyAStrictSendIsBounded(t *testing.T) {
	r := newRig(t, func(_ context.Context, _ access.Caller, request any) (any, error) {
		n, err := io.Copy(io.Discard, request.(receive.SendRequest).Body)
		return receive.SendResult{IDs: []uint64{uint64(n)}}, err
	})
	c := InProcess(r.handler)
	defer c.Close()
	got, err := c.Send(t.Context(), receive.SendRequest{Channel: "c", AsFile: true, Body: io.LimitReader(zeros{}, maxBulk+1)})
	if err != nil || got.IDs[0] != maxBulk+1 {
		t.Errorf("as a file: %v, %v", got, err)
	}
	_, err = c.Send(t.Context(), receive.SendRequest{Channel: "c", Body: zeros{}})
	wantCode(t, err, fault.CodeTooLarge)
}
