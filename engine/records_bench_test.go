package engine_test

import (
	"fmt"
	"strings"
	"testing"
)

const recordsPerSend = 5000

// recordsBulk is the nth body of new records, each of about 200 bytes.
func recordsBulk(n int) string {
	var body strings.Builder
	for i := n * recordsPerSend; i < (n+1)*recordsPerSend; i++ {
		fmt.Fprintf(&body, `{"id":"record-%d","dealer":"d%d","user":"u%[1]d","at":1798761600000,"text":"%0110[1]d"}`+"\n", i, i%50)
	}
	return body.String()
}

func BenchmarkRecordsBulk(b *testing.B) {
	a, n := startAPI(b, "", "r", recordsYear), 0
	for ; b.Loop(); n++ {
		a.send("r", recordsBulk(n))
	}
	b.ReportMetric(float64(n*recordsPerSend)/b.Elapsed().Seconds(), "records/s")
}

func BenchmarkRecordsGetAmong100k(b *testing.B) {
	a := startAPI(b, "", "r", recordsYear)
	for n := range 20 {
		a.send("r", recordsBulk(n))
	}
	for n := 0; b.Loop(); n++ {
		a.record(200, "GET", fmt.Sprint("r/record-", n*7919%100_000), "")
	}
}
