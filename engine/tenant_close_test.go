package engine

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"ebb/engine/access"
	"ebb/engine/fault"
	"ebb/engine/purge"
	"ebb/engine/receive"
	"ebb/engine/status"
	"ebb/eventlog/audit"
)

func (s *specimen) closeEast() {
	s.Helper()
	result, err := s.open().Service.Purge(s.Context(), access.System(), purge.PurgeRequest{Selector: east, Reason: "left", Close: true, Yes: true})
	if s.must(err); !result.Complete || !result.Closed {
		s.Fatalf("%+v", result)
	}
}

func TestAClosedTenantIsRefusedUntilItIsReopened(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.write("channels/files/channel.yaml", []byte(specimenFields+"source: { file: { dir: ../../in, minAge: 0s } }\n"))
	backup := s.backup()
	s.closeEast()
	mixed := specimenMessage("east", "M1", 0) + specimenMessage("west", "M2", 0) + specimenMessage("east  ", "M3", 0)
	send := func(asFile bool) (receive.SendResult, error) {
		return s.open().Service.Send(t.Context(), access.System(), receive.SendRequest{Channel: "kept", AsFile: asFile, Body: strings.NewReader(mixed)})
	}
	if _, err := send(false); err == nil || fault.From(err).Status() != 422 {
		t.Errorf("all or none: %v", err)
	}
	if result, err := send(true); err != nil || len(result.IDs) != 1 || len(result.Refused) != 2 || result.Refused[1].ID != 3 {
		t.Errorf("as a file: %+v, %v", result, err)
	}
	s.write("in/mixed.hl7", []byte(mixed))
	s.write("in/closed.hl7", []byte(specimenMessage("east", "M4", 0)))
	s.deliver()
	if left, _ := os.ReadDir(s.path("in")); len(left) > 0 || len(s.messages()) != 2 || s.purged(east).Matched {
		t.Errorf("the source left %v, and %d messages are stored", left, len(s.messages()))
	}

	export := s.export()
	s.close()
	restored := s.twin(t, false)
	_, err := restored.restore(backup, export)
	if s.must(err); len(restored.send("kept", mixed)) != 1 {
		t.Error("a restore reopened the tenant")
	}

	reopened, err := s.open().Service.ReopenTenant(t.Context(), access.System(), purge.ReopenRequest{Tenant: "east"})
	if s.must(err); reopened.Refused != 7 || len(s.send("kept", mixed)) != 3 {
		t.Errorf("%+v", reopened)
	}
	s.wantSound()
}

func TestNoMessageSlipsInWhileItsTenantIsClosed(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.send("kept", specimenMessage("east", "M0", 0))
	var senders sync.WaitGroup
	for range 8 {
		senders.Go(func() {
			for err := error(nil); err == nil; {
				_, err = s.e.Service.Send(t.Context(), access.System(), receive.SendRequest{Channel: "kept", Body: strings.NewReader(specimenMessage("east", "M1", 0))})
			}
		})
	}
	s.closeEast()
	senders.Wait()
	if left := len(s.messages()); left > 0 {
		t.Errorf("%d messages came in behind the purge", left)
	}
}

func TestAHoldFieldIsAuditedCountedAndRestored(t *testing.T) {
	t.Parallel()
	base := newSpecimen(t)
	base.write("channels/notes/channel.yaml", []byte("format: json\nfields: { id: id, dealer: dealer, legal: { path: legal, type: bool } }\n"+
		"key: id\ntenant: dealer\nretention: { content: 2d, metadata: 2d, hold: legal }\n"))
	note := func(id, legal any) string { return fmt.Sprintf(`{"id":"n%v","dealer":"east","legal":%v}`, id, legal) }
	base.send("notes", note(1, false), note(2, false), note(3, false))
	backup := base.backup()
	base.send("notes", note(1, true), note(2, true), note(2, false))
	if ids, _ := base.lastEntry(audit.Hold).Detail.IDs(); ids.String() != "4-5" {
		t.Errorf("the hold entry names %s", ids)
	}
	export := base.export()
	base.close()
	s := base.twin(t, false)
	result, err := s.restore(backup, export)
	s.must(err)
	policy, err := s.open().Service.Policy(t.Context(), access.System(), status.PolicyRequest{})
	s.must(err)
	s.sweepAfter(3)
	if left := slices.Collect(maps.Keys(s.messages())); result.Holds != 1 || policy.Holds != 1 || !slices.Equal(left, []uint64{1}) {
		t.Errorf("the restore counts %d holds and the policy %d; messages %v are left", result.Holds, policy.Holds, left)
	}
	s.send("notes", note(1, false))
	if s.sweepAfter(3); len(s.messages()) > 0 {
		t.Error("clearing the field did not end the hold")
	}
	s.wantSound()
}

func TestAClosedTenantStaysRefusedWhenTheTenantSettingVanishes(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.closeEast()
	s.replace("channels/notes/channel.yaml", "tenant: dealer\n", "")
	note := receive.SendRequest{Channel: "notes", Body: strings.NewReader(`{"id":"n1","dealer":"east"}`)}
	if _, err := s.open().Service.Send(t.Context(), access.System(), note); err == nil || !s.hasAlarm("rule-dropped") {
		t.Errorf("it was stored, or there is no alarm: %v", err)
	}
}
