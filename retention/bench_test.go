package retention_test

import (
	"context"
	"crypto/rand"
	"iter"
	"os"
	"runtime"
	"testing"

	"ebb/archive"
	. "ebb/retention"
	"ebb/retention/memstore"
)

// freshBodies makes each row's content as it is read, as a store on disk does.
// Random bytes are the worst case for gzip.
type freshBodies struct {
	*memstore.Store
	size int
	peak uint64
}

func (s *freshBodies) ArchiveRows(ctx context.Context, refs []Ref) iter.Seq2[archive.Row, error] {
	return func(yield func(archive.Row, error) bool) {
		for row, err := range s.Store.ArchiveRows(ctx, refs) {
			content := make([]byte, 2*s.size)
			rand.Read(content)
			row.Body, row.Outputs = content[:s.size], [][]byte{content[s.size:]}
			row.Deliveries = []archive.Delivery{{Destination: "lab", Status: "delivered", Body: row.Outputs[0]}}
			if row.ID%100 == 0 {
				var stats runtime.MemStats
				runtime.ReadMemStats(&stats)
				s.peak = max(s.peak, stats.HeapInuse)
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

func benchmarkSweep(b *testing.B, rows, size int) {
	store := &freshBodies{size: size}
	for b.Loop() {
		r := newRig(b)
		r.add(rows, "a", Delivered, 100)
		store.Store = &r.Store
		if report := must(Sweep(b.Context(), store, r.Options)); report.Deleted != rows {
			b.Fatalf("%+v", report)
		}
		must(0, os.RemoveAll(r.Archive.Dir))
	}
	b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "rows/s")
	b.ReportMetric(float64(store.peak>>20), "heap-MiB")
}

func BenchmarkSweep1KB(b *testing.B)    { benchmarkSweep(b, 5000, 1<<10) }
func BenchmarkSweep512KiB(b *testing.B) { benchmarkSweep(b, 300, 512<<10) }
