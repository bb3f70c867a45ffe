package purge

import (
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/fault"
	"ebb/engine/place"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// addReceipt signs the receipt of a purge, and stores it in the commit of its entry.
func (p *purge) addReceipt(tx eventlog.Tx, done audit.Entry) error {
	r := &p.result
	receipt := &audit.Receipt{
		ID: r.ReceiptID, At: p.purger.Now(), Actor: done.Actor, Reason: p.Began.Reason,
		Selector: audit.Selector{Channel: p.Query.Channel, Message: p.Query.Message, Tags: done.Detail.Tags()},
		Deleted:  audit.Messages{IDs: p.DeletedIDs},
		Held:     audit.Held{Count: r.Held, IDs: p.HeldIDs, Holds: r.Holds},
		Pending:  r.Pending, Failed: r.Failed, Unsearched: r.Unsearched, ArchivesRewritten: r.ArchivesRewritten, Files: r.Files,
		ErasurePending: r.ErasurePending, Unreachable: place.Unreachable,
		Coverage: &audit.Coverage{
			Complete: r.Complete, Matched: r.Matched, Places: r.Places, Backups: r.Backups, Forgotten: r.Forgotten,
		},
	}
	subject := audit.Subject{Tenant: p.Query.Tenant}
	for _, t := range p.Query.Where {
		subject.Where = append(subject.Where, t.Field+"="+t.Value)
	}
	receipt.Proof = audit.NewProof(p.purger.proofKey(receipt), subject)
	if err := receipt.Sign(p.purger.Log.Root.Signing); err != nil {
		return err
	}
	r.Receipt = receipt
	stored := *receipt
	stored.Proof = &audit.Proof{Commitment: receipt.Proof.Commitment}
	text, err := json.Marshal(stored)
	tx.Add(&event.ReceiptIssued{ID: receipt.ID, JSON: text})
	return err
}

// proofKey derives a receipt's own key from the audit tags' key. The time is part
// of it, since a restore without the later audit entries gives their ids again.
func (purger *Purger) proofKey(r *audit.Receipt) (key []byte) {
	for _, half := range []string{"1", "2"} {
		tag := purger.Log.Root.Audit.Tag("receipt", half, fmt.Sprint(r.ID), fmt.Sprint(r.At.UnixMilli()))
		key = append(key, tag[:]...)
	}
	return key
}

// backups sums up the backups so far, by master key.
func (purger *Purger) backups() (all []audit.Backups) {
	sums := projections.Look(purger.Store, func(s *event.Checkpoint) map[string]event.Backups { return maps.Clone(s.Backups) })
	for _, key := range slices.Sorted(maps.Keys(sums)) {
		sum := sums[key]
		all = append(all, audit.Backups{
			KeyID: key, Count: sum.Count, First: projections.Time(sum.First), Last: projections.Time(sum.Last),
		})
	}
	return all
}

// Receipts lists the stored receipts. The list has nothing by which to test whom one is about.
func (purger *Purger) Receipts(context.Context, access.Caller, access.None) (result ReceiptsResult, err error) {
	stored, err := purger.Store.Receipts()
	for _, issued := range slices.Backward(stored) {
		var r audit.Receipt
		if err := json.Unmarshal(issued.JSON, &r); err != nil {
			return result, fmt.Errorf("receipt %d cannot be read: %w", issued.ID, err)
		}
		result.Receipts = append(result.Receipts, ReceiptSummary{
			ID: r.ID, At: r.At, Complete: r.Complete, Actor: r.Actor, Reason: r.Reason, Deleted: r.Deleted.Count,
			Places: r.Places, ArchivedRows: place.RowsAmong(r.Deleted.IDs),
		})
	}
	result.Unfinished = projections.Look(purger.Store, func(s *event.Checkpoint) int { return len(s.Purges) })
	result.Lost = purger.lostReceipts()
	return result, err
}

func (purger *Purger) lostReceipts() (all []LostReceipts) {
	for _, restore := range purger.Store.State().Restores {
		all = append(all, LostReceipts{
			From: projections.Time(restore.From), To: projections.Time(restore.To), IDs: restore.IDs,
			Incomplete: restore.Incomplete, Unsure: restore.Unsure, Message: explainLost(restore),
		})
	}
	return all
}

// explainLost says what a restore made of the purges that came after its backup.
func explainLost(lost event.LostReceipts) string {
	from, to := projections.Time(lost.From), projections.Time(lost.To)
	during := fmt.Sprintf("from %s to %s", from.Format(time.RFC3339), to.Format(time.RFC3339))
	if len(lost.IDs)+len(lost.CutShort) == 0 {
		return "A restore lost every purge and receipt " + during + ". Run those purges again."
	}
	var sentences []string
	if len(lost.IDs) > 0 {
		sentences = append(sentences, fmt.Sprintf("A restore lost the receipts %s: %s. The audit entries with those ids remain.",
			during, audit.RangesOf(lost.IDs...)))
	}
	repeated := slices.DeleteFunc(slices.Clone(lost.IDs), func(id uint64) bool {
		return slices.Contains(lost.Incomplete, id) || slices.Contains(lost.Unsure, id)
	})
	if len(repeated) > 0 {
		sentences = append(sentences, fmt.Sprintf("It erased the data again for %s.", audit.RangesOf(repeated...)))
	}
	if len(lost.Incomplete) > 0 {
		sentences = append(sentences, fmt.Sprintf(
			"Run again the purges that were not complete, unless a later receipt goes on from them: %s.",
			audit.RangesOf(lost.Incomplete...)))
	}
	return strings.Join(append(sentences, Unrepeated(lost)...), " ")
}

// Unrepeated says which purges a restore could not repeat, and what to do about each.
func Unrepeated(lost event.LostReceipts) (sentences []string) {
	if len(lost.Unsure) > 0 {
		sentences = append(sentences, fmt.Sprintf(
			"The restore cannot tell whether purges %s covered messages %s, which had expired and are back. "+
				"Look at those messages, and purge by --message any that must go.", audit.RangesOf(lost.Unsure...), lost.Returned))
	}
	if len(lost.CutShort) > 0 {
		sentences = append(sentences, fmt.Sprintf(
			"The restore cannot go on with the purges that were cut short after audit entries %s. Run them again.",
			audit.RangesOf(lost.CutShort...)))
	}
	return sentences
}

func (purger *Purger) noSuchReceipt(id uint64) error {
	for _, lost := range purger.lostReceipts() {
		if slices.Contains(lost.IDs, id) {
			return fault.Errorf(fault.NotFound, fault.CodeNotFound,
				"receipt %d was lost when an earlier backup was restored", id).
				WithHint("a printed copy still verifies; run the purge again for a new receipt")
		}
	}
	return fault.Errorf(fault.NotFound, fault.CodeNotFound, "there is no receipt %d", id).WithHint("`ebb receipt` lists them")
}

// Receipt prints a receipt again, with the key that shows whom it is about. So each print is audited.
func (purger *Purger) Receipt(_ context.Context, caller access.Caller, req ReceiptRequest) (audit.Receipt, error) {
	printed := auditlog.Entry(caller, audit.ReceiptView, "", audit.Detail{"receipt": audit.Int(req.ID)})
	receipt, err := purger.withProofKey(req.ID)
	if err != nil {
		return audit.Receipt{}, purger.Auditor.Refuse(printed, fault.Explain(err))
	}
	if err := purger.Auditor.Record(auditlog.Tagged(printed, slices.Clone(receipt.Selector.Tags))); err != nil {
		return audit.Receipt{}, err
	}
	return receipt, nil
}

func (purger *Purger) withProofKey(id uint64) (receipt audit.Receipt, err error) {
	text, err := purger.Store.Receipt(id)
	if err != nil {
		return receipt, err
	}
	if text == nil {
		return receipt, purger.noSuchReceipt(id)
	}
	if json.Unmarshal(text, &receipt) == nil && receipt.Proof != nil {
		receipt.Proof.Key = hex.EncodeToString(purger.proofKey(&receipt))
	}
	if err := receipt.Verify(purger.Log.Root.Signing.Public().(ed25519.PublicKey)); err != nil {
		return receipt, &eventlog.DamageError{Path: fmt.Sprint("receipt ", id), Cause: err.Error()}
	}
	return receipt, nil
}
