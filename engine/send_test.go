package engine_test

import (
	"strings"
	"testing"

	"ebb/engine/admin"
	"ebb/engine/enginetest"
)

func TestARequestOfTooManyRecordsIsRefusedWhole(t *testing.T) {
	t.Parallel()
	p := enginetest.New(t, "", "r", "format: json").Open()
	_, err := p.Send(t.Context(), admin.SendRequest{Channel: "r", Body: strings.NewReader(strings.Repeat("{}\n", 100_001))})
	if err == nil || admin.AsError(err).Kind != admin.TooLarge || p.Count(admin.Filter{}) != 0 {
		t.Errorf("%v, with %d stored", err, p.Count(admin.Filter{}))
	}
}
