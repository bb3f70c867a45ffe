package leftovers_test

import (
	"os"
	"strings"
	"testing"

	et "ebb/engine/enginetest"
	"ebb/engine/purge"
	"ebb/engine/search"
)

func TestAPurgeRenamesASharedFileThatIsNamedAfterItsPatient(t *testing.T) {
	t.Parallel()
	p := et.New(t, "", "adt", et.ADTFields+"retention: 1d\nsource: { file: { dir: ../../in, keepProcessed: true } }").Open()
	both := et.ADT(1, "NORTH", "P2001") + et.ADT(2, "NORTH", "P2002")
	p.Write("in/processed/p2001.hl7", both)
	p.Write("in/processed/NORTH.hl7", both)
	patient := search.Selector{Where: search.Where{{Field: "mrn", Value: "P2001"}}}
	et.Must(p.Purge(t.Context(), purge.PurgeRequest{Selector: patient, Reason: "asked", Yes: true}))
	left := et.Must(os.ReadDir(p.Path("in/processed")))
	if len(left) != 2 || left[0].Name() != "NORTH.hl7" || !strings.HasPrefix(left[1].Name(), "rest-") {
		t.Fatal(left)
	}
	if rest := string(et.Must(os.ReadFile(p.Path("in/processed/" + left[1].Name())))); rest != et.ADT(2, "NORTH", "P2002") {
		t.Errorf("%q", rest)
	}
}
