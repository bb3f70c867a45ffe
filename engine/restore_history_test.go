package engine

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"ebb/engine/access"
	"ebb/engine/deletion"
	"ebb/engine/fault"
	"ebb/engine/maintain"
	"ebb/engine/purge"
	"ebb/engine/query"
	"ebb/engine/search"
	"ebb/eventlog/audit"
)

// forwarding makes a project that forwards its audit log to a file. It backs up messages 1 to 3,
// and then purges 1, holds 2 by its tenant and 3 by a field, and loses its data folder.
func forwarding(t *testing.T) (s *specimen, backup, exportedEarly []byte) {
	s = newSpecimen(t)
	s.edit("ebb.yaml", func(text []byte) []byte {
		return append(text, "forward: [{ name: local, file: { path: audit.jsonl } }]\n"...)
	})
	s.send("kept", specimenMessage("east", "M1", 0), specimenMessage("west", "M2", 0), specimenMessage("north", "M3", 0))
	backup, exportedEarly = s.backup(), s.export()
	s.purge(east)
	s.hold(search.Selector{Tenant: "west"})
	s.hold(search.Selector{Channel: "kept", Where: search.Where{{Field: "mrn", Value: "M3"}}})
	s.close()
	s.remove(".ebb")
	return s, backup, exportedEarly
}

func (s *specimen) restoreByDefault(backup []byte) (maintain.RestoreResult, error) {
	entries, _, err := ForwardedAudit(s.dir, s.options())
	if err != nil {
		return maintain.RestoreResult{}, err
	}
	defer entries.Close()
	export, err := io.ReadAll(entries)
	s.must(err)
	return s.restore(backup, export)
}

func (s *specimen) wantVerifies(name string) {
	s.Helper()
	key := s.open().log.Root.Signing.Public().(ed25519.PublicKey)
	s.close()
	if report, err := audit.VerifyFile(bytes.NewReader(s.read(name)), key, audit.VerifyOptions{}); err != nil || report.First != 1 {
		s.Errorf("%s: %+v, %v", name, report, err)
	}
}

func TestARestoreFollowsTheForwardedFile(t *testing.T) {
	t.Parallel()
	for name, restore := range map[string]func(s *specimen, backup, early []byte) (maintain.RestoreResult, error){
		"by default": func(s *specimen, backup, _ []byte) (maintain.RestoreResult, error) { return s.restoreByDefault(backup) },
		"to a torn line": func(s *specimen, backup, _ []byte) (maintain.RestoreResult, error) {
			s.edit("audit.jsonl", func(text []byte) []byte { return append(text, `{"id":`...) })
			return s.restoreByDefault(backup)
		},
		"past an older export": func(s *specimen, backup, early []byte) (maintain.RestoreResult, error) {
			return s.restore(backup, early)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, backup, early := forwarding(t)
			result, err := restore(s, backup, early)
			if s.must(err); result.Erased != 1 || result.Holds != 2 || result.SweepsWait != "" || len(result.SetAside) > 0 {
				t.Errorf("%+v", result)
			}
			s.sweepAfter(3)
			if left := s.messages(); len(left) != 2 || left[1] != "" {
				t.Errorf("%d messages are left", len(left))
			}
			holds, err := s.e.Service.Holds(t.Context(), access.System(), access.None{})
			if s.must(err); holds.Holds[1].Selector.Tenant != "west" || holds.Holds[0].Selector.Where[0].Value != "M3" || holds.Holds[0].Reason != "a case" {
				t.Errorf("%+v", holds)
			}
			s.wantVerifies("audit.jsonl")
			s.wantSound()
		})
	}
}

func TestARestoreWithoutErasuresWaitsAndForwardsToANewFile(t *testing.T) {
	t.Parallel()
	s, backup, _ := forwarding(t)
	before := s.read("audit.jsonl")
	s.move("audit.jsonl", "away")
	if _, err := s.restoreByDefault(backup); err == nil || fault.From(err).ExitCode() != 2 {
		t.Fatalf("with no file: %v", err)
	}
	s.move("away", "audit.jsonl")
	result, err := s.restore(backup, nil)
	if s.must(err); len(result.SetAside) != 1 || !bytes.Equal(s.read(result.SetAside[0]), before) {
		t.Fatalf("%+v", result)
	}
	s.ahead += 2 * deletion.MaxDowntime
	if !s.hasAlarm("erasures-unknown") || s.e.deleter.Suspension().Remaining < deletion.MaxDowntime.Milliseconds() {
		t.Errorf("sweeps wait under %+v", s.e.deleter.Suspension())
	}
	status, err := s.open().Service.Status(s.Context(), access.System(), access.None{})
	if alarms := fmt.Sprint(status.Alarms); err != nil || !strings.Contains(alarms, "until one is run by hand, because a backup was restored") {
		t.Errorf("the alarms are %s: %v", alarms, err)
	}
	s.wantVerifies("audit.jsonl")
}

func TestARestoreKnowsOfTheArchivesWrittenAfterItsBackup(t *testing.T) {
	t.Parallel()
	base := newSpecimen(t)
	base.archived()
	backup := base.backup()
	base.purge(search.Selector{Channel: "kept"})
	file := base.archived()
	export := base.export()
	base.close()
	s := base.twin(t, false)
	s.move("archive", "cold")
	_, err := s.restore(backup, export)
	s.must(err)
	if result := s.purged(east); len(result.Gaps) != 1 || result.Gaps[0].File != file {
		t.Errorf("%+v", result.Gaps)
	}
}

func TestTheAuditLogIsSearchedByTenant(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	id := s.send("brief", specimenMessage("east", "M1", 0), specimenMessage("west", "M2", 0))[0]
	s.deliver()
	_, err := s.open().Service.Show(t.Context(), access.System(), query.ShowRequest{ID: id})
	s.must(err)
	s.hold(search.Selector{Tenant: "west"})
	s.purge(east)
	s.hold(search.Selector{Where: search.Where{{Field: "facility", Value: "east"}}})
	for _, req := range []query.AuditRequest{
		{Tenant: "east"}, {Where: search.Where{{Field: "facility", Value: "east"}}}, {Where: search.Where{{Field: "tenant", Value: "east"}}},
	} {
		req.Limit = 10
		result, err := s.e.Service.Audit(t.Context(), access.System(), req)
		var actions []audit.Action
		for _, entry := range result.Entries {
			actions = append(actions, entry.Action)
		}
		if err != nil || !slices.Equal(actions, []audit.Action{audit.Hold, audit.Purge, audit.View}) {
			t.Errorf("%+v found %v, %v", req, actions, err)
		}
	}
}

func TestAReceiptNamesTheTimeThatARestoreKnowsNothingOf(t *testing.T) {
	t.Parallel()
	base := newSpecimen(t).fill()
	backup := base.backup()
	base.close()
	s := base.twin(t, false)
	_, err := s.restore(backup, nil)
	s.must(err)
	result, err := s.open().Service.Purge(t.Context(), access.System(), purge.PurgeRequest{Selector: search.Selector{Tenant: "west"}, Reason: "asked", Yes: true})
	s.must(err)
	if result.Complete || answerOf(result, "unlisted").Unsearched != 1 || !s.hasAlarm("archive-missing") {
		t.Errorf("%+v", result.Places)
	}
	s.forget("unlisted")
	listed := s.receipts()
	if len(listed.Receipts) != 2 || len(listed.Lost) != 1 || len(listed.Lost[0].IDs) > 0 || s.hasAlarm("archive-missing") {
		t.Fatalf("%+v", listed)
	}
	last := s.receipt(listed.Receipts[0].ID)
	if got := last.Forgotten; !last.Complete || len(got) != 1 || !strings.HasPrefix(got[0], "unlisted archives written from ") {
		t.Errorf("%+v", last.Coverage)
	}
}
