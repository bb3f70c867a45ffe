package projections

import (
	"strings"
	"testing"

	"ebb/eventlog/event"
)

func TestPlacingAHoldDoesNotWriteTheOthersAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	held := func(id uint64) event.Event { return &event.Held{ID: id, Reason: strings.Repeat("x", 500)} }
	var many []event.Event
	for id := range uint64(2000) {
		many = append(many, held(id+1))
	}
	r.must(r.log.Append(many...))
	r.must(r.FlushedAll())
	before := r.db.Stats().TxStats
	r.must(r.log.Append(held(2001), &event.Released{ID: 7}))
	r.must(r.FlushedAll())
	after := r.db.Stats().TxStats
	if written := after.GetPageAlloc() - before.GetPageAlloc(); written > 256<<10 {
		t.Errorf("one hold wrote %d bytes", written)
	}
	r.close()
	r.open()
	if holds := r.State().Holds; r.Rebuilt || len(holds) != 2000 || holds[7].ID != 0 || holds[2001].Reason == "" {
		t.Errorf("%d holds were read back; rebuilt: %v", len(holds), r.Rebuilt)
	}
}

func TestACheckpointsSizeCountsItsLists(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const receipts, each = 50, 2000
	for id := range uint64(receipts) {
		r.must(r.log.Append(&event.ReceiptIssued{ID: id + 1, JSON: make([]byte, each)}))
	}
	r.must(r.FlushedAll())
	if size, err := r.CheckpointSize(); err != nil || size < receipts*each {
		t.Errorf("a checkpoint with %d bytes of receipts is said to take %d: %v", receipts*each, size, err)
	}
}
