package event

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestPackedPartsComeBackTheSame(t *testing.T) {
	// Few distinct bytes, so that parts often share their ends.
	part := rapid.SliceOfN(rapid.ByteRange('a', 'b'), 0, 600)
	for seed := range 300 {
		parts := rapid.SliceOfN(part, 1, 4).Example(seed)
		parts = append(parts, slices.Concat(parts[0][:len(parts[0])/2], []byte("x"), parts[0][len(parts[0])/2:]), parts[0])
		got, err := Unpack(Pack(parts))
		if err != nil || !slices.EqualFunc(got, parts, bytes.Equal) {
			t.Fatalf("seed %d: %q came back as %q, %v", seed, parts, got, err)
		}
	}
}

func TestAnOutputCostsWhatItsTransformChanged(t *testing.T) {
	body := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	output := slices.Concat(body[:20], []byte("LAB"), body[24:])
	if size := len(Pack([][]byte{body, output})); size > len(body)+1000 {
		t.Errorf("%d bytes for a body of %d", size, len(body))
	}
}

func TestEveryKindOfEventRoundTrips(t *testing.T) {
	events := []Event{
		&Received{ID: 7, Channel: "c", Parts: Blob{Off: 2, Len: 3}, Deliveries: []Delivery{{Destination: "d", N: 1, Status: Pending, Part: NoPart}}},
	}
	for _, blank := range kinds {
		if blank != nil {
			events = append(events, blank())
		}
	}
	payload, err := Encode([]byte("blobs"), 42, events)
	if err != nil {
		t.Fatal(err)
	}
	c, err := Decode(payload)
	if err != nil || c.At != 42 || !reflect.DeepEqual(c.Events, events) || string(c.Bytes(Blob{Off: 2, Len: 3})) != "obs" {
		t.Fatalf("decoded %+v, %v", c, err)
	}
	payload[len("blobs")+1]++
	if _, err := Decode(payload); !errors.Is(err, ErrNewer) {
		t.Errorf("an event of a later version: %v", err)
	}
}

func TestStatusFollowsTheCurrentDeliveries(t *testing.T) {
	to := func(statuses ...Status) (all []Delivery) {
		for _, s := range statuses {
			all = append(all, Delivery{Status: s})
		}
		return all
	}
	for want, m := range map[Status]Message{
		Stored:    {Deliveries: to(DryRun)},
		Pending:   {Deliveries: to(Failed, Pending, Delivered)},
		Failed:    {Deliveries: to(Cleared, Failed, Delivered)},
		Cleared:   {Deliveries: to(Delivered, Cleared)},
		Delivered: {Deliveries: append(to(Delivered), Delivery{Status: Failed, Replaced: true})},
		Filtered:  {Outcome: Filtered},
	} {
		if got := m.Status(); got != want {
			t.Errorf("%+v is %v, want %v", m, got, want)
		}
	}
}
