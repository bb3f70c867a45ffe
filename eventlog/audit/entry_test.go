package audit

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	testKey   = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{7}, 32))
	otherKey  = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{8}, 32))
	publicKey = testKey.Public().(ed25519.PublicKey)
	testTime  = time.Date(2027, 1, 4, 9, 15, 2, 481e6, time.UTC)
)

const awkward = "a\nb\r\x00\x1b[2J\x7f\u0085\u2028\u202e \"q\" \\ <&> Møller 😀 ,\"hash\":\""

// Stored logs depend on these bytes.
func TestSealedLineIsStable(t *testing.T) {
	at := testTime.Add(999).In(time.FixedZone("", 3600))
	line, head := Seal(Entry{At: at, Actor: "ops", Action: Search, Outcome: OK, Detail: Detail{"results": Int(2), "all": Bool(true)}}, Head{}, testKey)
	const want = `{"id":1,"at":"2027-01-04T09:15:02.481Z","actor":"ops","action":"search","outcome":"ok","channel":null,"message":null,"detail":{"all":true,"results":2},"prev":"0000000000000000000000000000000000000000000000000000000000000000","hash":"6e7d13f6031291c568d87f272d05b34d08e8dcc7795bc092683cedd938e5d57d","sig":"43dmOqV+X4pBw2HIdwCuRx87E3w4fnil9h0D1OQTxWkQnJRNO1tU0fTjVdaoh+HVtiXiizsZ5rNJk0ce25VACA=="}`
	if string(line) != want || head.ID != 1 || !strings.Contains(want, head.Hash.String()) {
		t.Errorf("got %s", line)
	}
}

func TestParseAgreesWithEncodingJSON(t *testing.T) {
	detail := Detail{"reason": Text(awkward), "n": Int(int64(math.MinInt64)), "no": Bool(false), KeyTags: List("ab", awkward), "none": List(), KeyIDs: IDs(RangesOf(1, 2, 9))}
	line, head := Seal(Entry{At: testTime, Actor: awkward, Action: Purge, Outcome: Refused, Channel: "c", Message: 1 << 60, Detail: detail}, Head{41, Hash{1}}, testKey)
	if i := bytes.IndexFunc(line, func(r rune) bool { return r < ' ' || r > '~' }); i >= 0 {
		t.Errorf("byte %d is not printable ASCII", i)
	}
	var want Entry
	if err := json.Unmarshal(line, &want); err != nil {
		t.Fatal(err)
	}
	got, err := Parse(line)
	if err != nil || !reflect.DeepEqual(got, want) || !reflect.DeepEqual(got.Detail, detail) || got.Actor != awkward || got.Head() != head {
		t.Fatalf("got %+v, %v\nwant %+v", got, err, want)
	}
	if again, _ := got.MarshalJSON(); !bytes.Equal(again, line) {
		t.Errorf("marshalled as %s", again)
	}
	if ids, err := got.Detail.IDs(); err != nil || ids.String() != "1-2,9" || len(got.Detail.Tags()) != 2 {
		t.Errorf("ids %v, %v, tags %q", ids, err, got.Detail.Tags())
	}
	for n := range len(line) {
		if _, err := Parse(line[:n]); err == nil {
			t.Fatalf("parsed the first %d bytes", n)
		}
	}
}

func TestDetailStringStaysText(t *testing.T) {
	d := Detail{"results": Int(2), "reason": Text("x\n\x1b\u202e y=1"), "env": List("a=B", "c,d"), "empty": Text(""), "dry": Bool(true), "who": Text("Møller")}
	const want = `dry=true empty="" env=a=B,"c,d" reason="x\n\x1b\u202e y=1" results=2 who=Møller`
	if got := d.String(); got != want {
		t.Errorf("got %s", got)
	}
}

func TestDetailRefusesOtherTypes(t *testing.T) {
	for _, value := range []string{`1.5`, `{}`, `[1]`, `null`, `99999999999999999999`} {
		if err := json.Unmarshal([]byte(`{"a":`+value+`}`), new(Detail)); err == nil {
			t.Errorf("accepted %s", value)
		}
	}
}

func TestRangesAgainstASet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var ids []uint64
		var added Ranges
		set := map[uint64]bool{}
		for range random.IntN(40) {
			id := random.Uint64N(40) - 5 // wraps, to try both ends
			ids, set[id] = append(ids, id), true
			added.Add(id)
		}
		half := len(ids) / 2
		parsed, err := ParseRanges(added.String())
		for _, r := range []Ranges{RangesOf(ids...), RangesOf(ids[:half]...).Union(RangesOf(ids[half:]...)), parsed} {
			if err != nil || !slices.Equal(r, added) {
				t.Fatalf("%v: %v is not %v (%v)", ids, r, added, err)
			}
		}
		if !slices.Equal(slices.Collect(added.All()), slices.Sorted(maps.Keys(set))) || added.Count() != len(set) {
			t.Fatalf("%v gave %v", ids, added)
		}
		for id := range uint64(40) {
			if added.Contains(id) != set[id] {
				t.Fatalf("%v contains %d: %v", added, id, !set[id])
			}
		}
	}
	if r, _ := ParseRanges("502,2-500,1"); r.String() != "1-500,502" {
		t.Errorf("got %v", r)
	}
	for _, bad := range []string{",", "1,", "-1", "3-2", "1-2-3", "x"} {
		if _, err := ParseRanges(bad); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

func TestKeyLine(t *testing.T) {
	line := FormatKey(publicKey)
	if key, err := ParseKey(bom + line + "\r\n"); err != nil || !key.Equal(publicKey) {
		t.Errorf("got %x, %v", key, err)
	}
	for _, bad := range []string{"", line[len(keyPrefix):], line[:len(line)-4]} {
		if _, err := ParseKey(bad); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

func BenchmarkSeal(b *testing.B) {
	for b.Loop() {
		Seal(Entry{At: testTime, Actor: "ops", Action: Search, Outcome: OK, Detail: Detail{"results": Int(2)}}, Head{}, testKey)
	}
}

func BenchmarkParse(b *testing.B) {
	line := []byte(sealed(1, testKey)[0])
	for b.Loop() {
		if _, err := Parse(line); err != nil {
			b.Fatal(err)
		}
	}
}
