package event

import (
	"encoding/binary"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// payload frames raw events as a commit does.
func payload(events ...byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(events, uint32(len(events))), 1)
}

// falseLengths returns, for each list, map, text and bytes in a type, the start of a value that claims two billion items there.
func falseLengths(t reflect.Type) (claims [][]byte) {
	claim := func(code byte) { claims = append(claims, []byte{code, 0x7f, 0xff, 0xff, 0xff}) }
	within := func(start []byte, inner reflect.Type) {
		for _, rest := range falseLengths(inner) {
			claims = append(claims, slices.Concat(start, rest))
		}
	}
	switch kind := t.Kind(); {
	case kind == reflect.String:
		claim(msgpcode.Str32)
	case t == reflect.TypeFor[[]byte]():
		claim(msgpcode.Bin32)
	case kind == reflect.Slice:
		claim(msgpcode.Array32)
		within([]byte{msgpcode.FixedArrayLow + 1}, t.Elem())
	case kind == reflect.Map:
		claim(msgpcode.Map32)
		key, _ := msgpack.Marshal(reflect.Zero(t.Key()).Interface())
		within(append([]byte{msgpcode.FixedMapLow + 1}, key...), t.Elem())
	case kind == reflect.Struct:
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("msgpack"), ",")
			key, _ := msgpack.Marshal(name)
			within(append([]byte{msgpcode.FixedMapLow + 1}, key...), field.Type)
		}
	}
	return claims
}

// cost is the bytes that decoding allocates.
func cost(data []byte) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, _ = Decode(data)
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func FuzzDecode(f *testing.F) {
	for _, blank := range kinds {
		if blank != nil {
			data, _ := Encode(nil, 1, []Event{blank()})
			f.Add(data)
			for _, claim := range falseLengths(reflect.TypeOf(blank()).Elem()) {
				f.Add(payload(append([]byte{byte(blank().kind()), version}, claim...)...))
			}
		}
	}
	data, _ := Encode([]byte("sealed"), 1, []Event{
		&Received{ID: 1, Channel: "c", Parts: Blob{Len: 6}, Pins: []uint64{1}, Deliveries: []Delivery{{Destination: "d", N: 1}}},
		&Checkpoint{Holds: map[uint64]Held{1: {ID: 1}}, Purged: map[uint64][]byte{0: {1}}, Drops: map[string][]uint64{"c": {1}}},
	})
	f.Add(data)

	f.Fuzz(func(t *testing.T, data []byte) {
		if limit := 4<<20 + 1024*uint64(len(data)); cost(data) > limit {
			// A pooled decoder may bring a buffer that earlier inputs grew. Two collections empty the pool.
			runtime.GC()
			runtime.GC()
			if used := cost(data); used > limit {
				t.Fatalf("%d bytes took %d to decode", len(data), used)
			}
		}
		commit, err := Decode(data)
		if err != nil {
			return
		}
		again, err := Encode(nil, commit.At, commit.Events)
		if err != nil {
			t.Fatal(err)
		}
		if same, err := Decode(again); err != nil || len(same.Events) != len(commit.Events) {
			t.Fatalf("what was decoded does not decode again: %v", err)
		}
	})
}
