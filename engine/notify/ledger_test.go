package notify

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"ebb/engine/alarm"
)

func TestEachAlarmIsRaisedOnceAndEndsOnce(t *testing.T) {
	down := []alarm.Alarm{{Code: "source-down", Channel: "adt"}}
	failed := func(n int) []alarm.Alarm { return []alarm.Alarm{{Code: "messages-failed", Message: fmt.Sprint(n)}} }
	var l ledger
	for _, step := range []struct {
		second          int
		raised, derived []alarm.Alarm
		unread, restart bool
		want            string
	}{
		{second: 0, raised: down, derived: failed(1), want: "raised source-down, raised messages-failed"},
		{second: 1, derived: failed(2)}, // a reload
		{second: 2, raised: down, derived: failed(3)},
		{second: 3, raised: down, unread: true},
		{second: 9, raised: down, unread: true},
		{second: 10, restart: true},
		{second: 12, want: "ended messages-failed"},
		{second: 30, raised: down},
		{second: 31, restart: true},
		{second: 71, want: "ended source-down"},
	} {
		if step.restart {
			stored, _ := json.Marshal(l)
			l = ledger{}
			if err := json.Unmarshal(stored, &l); err != nil {
				t.Fatal(err)
			}
		}
		l.update(snapshot{time.Unix(int64(step.second), 0), step.raised, step.derived, !step.unread})
		var got []string
		for _, n := range l.Unsent {
			got = append(got, n.State+" "+n.Code)
		}
		if strings.Join(got, ", ") != step.want {
			t.Errorf("at %d s: got %q, want %q", step.second, got, step.want)
		}
		l.Unsent = nil
	}
}

func TestATargetThatIsLongDownStillHearsOfWhatStands(t *testing.T) {
	var l ledger
	lasting := []alarm.Alarm{{Code: "first"}, {Code: "disk-full"}}
	for second := range int64(4000) {
		seen := snapshot{at: time.Unix(2*second, 0), derived: lasting, complete: true}
		if second%3 == 1 {
			seen.raised = []alarm.Alarm{{Code: "source-down"}}
		}
		l.update(seen)
	}
	if len(l.Unsent) > maxUnsent || l.Unsent[1].Code != "disk-full" || l.Unsent[2].State != Raised {
		t.Errorf("%d notices wait, starting with %v", len(l.Unsent), l.Unsent[:3])
	}
}
