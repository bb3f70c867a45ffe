package mllp

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"ebb/engine/connector"
	ct "ebb/engine/connector/connectortest"
)

type discard struct{ connector.Receiver }

func (discard) Receive(context.Context, connector.Batch) (connector.Receipt, error) {
	return connector.Receipt{}, nil
}

// Both ends over loopback, with nothing stored.
func BenchmarkDestinationToSource(b *testing.B) {
	for _, c := range []struct{ window, size int }{{1, 1 << 10}, {64, 1 << 10}, {1, 10 << 20}} {
		b.Run(fmt.Sprintf("window=%d/size=%d", c.window, c.size), func(b *testing.B) {
			o := new(ct.Receiver).Options("hl7", 16<<20)
			o.Receiver = discard{}
			s, _ := listen(b, o)
			d := sendTo(b, s.Addr(), c.window)
			deliveries := ct.Deliveries(slices.Repeat([]string{ct.Message("1", "NTE|"+strings.Repeat("x", c.size))}, c.window)...)
			b.ReportAllocs()
			b.SetBytes(int64(c.window * c.size))
			for b.Loop() {
				_ = d.Send(b.Context(), deliveries, func(o []connector.Outcome) error {
					ct.WantStatuses(b, o[len(o)-1:], delivered)
					return nil
				})
			}
			b.ReportMetric(float64(b.N*c.window)/b.Elapsed().Seconds(), "messages/s")
		})
	}
}
