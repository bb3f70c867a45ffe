package eventlog

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/vmihailenco/msgpack/v5"

	"ebb/eventlog/keys"
)

// carver holds the master key, and a copy of every table and key file that was
// ever sent: more than any server keeps. Only the seals must come from the disks.
type carver struct {
	r      *rig
	tables *nats.Subscription
	files  *nats.Subscription
	seals  *nats.Subscription
	seen   map[*nats.Subscription][][]byte
}

func newCarver(t *testing.T, r *rig) *carver {
	c := &carver{r: r, seen: map[*nats.Subscription][][]byte{}}
	for subject, into := range map[string]**nats.Subscription{"$KV.ebb_STATE.keys": &c.tables, "ebb.keys.0": &c.files, "ebb.passing.*": &c.seals} {
		var err error
		*into, err = r.js.Conn().SubscribeSync(subject)
		must(t, err)
	}
	must(t, r.js.Conn().Flush())
	return c
}

func (c *carver) all(from *nats.Subscription) [][]byte {
	for message, err := from.NextMsg(0); err == nil; message, err = from.NextMsg(0) {
		c.seen[from] = append(c.seen[from], message.Data)
	}
	return c.seen[from]
}

// opens returns those of ids whose content key can be had from one server's folder.
func (c *carver) opens(t *testing.T, server string, ids ...uint64) (found []uint64) {
	must(t, c.r.js.Conn().Flush())
	var disk []byte
	_ = filepath.WalkDir(filepath.Join(c.r.dir, server), func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path) // a folder, or a file just deleted, gives nothing
		disk = append(disk, data...)
		return nil
	})
	covers := map[keys.Key]bool{}
	for _, seal := range c.all(c.seals) {
		if len(seal) != len(keys.Key{}) || !bytes.Contains(disk, seal) {
			continue
		}
		for _, value := range c.all(c.tables) {
			var old table
			must(t, msgpack.Unmarshal(value, &old))
			if plain, err := new(keys.Key(seal)).Open(old.Seal.Number, old.Sealed); err == nil {
				must(t, msgpack.Unmarshal(plain, &old.files))
				covers[old.files[0].Cover] = true
			}
		}
	}
	for cover := range covers {
		for _, covered := range c.all(c.files) {
			if packed, err := cover.Open(0, covered); err == nil {
				found = append(found, c.keysIn(t, packed, ids)...)
			}
		}
	}
	for _, plain := range [][]byte{[]byte("EBBKEYS1"), []byte("body 4")} {
		if bytes.Contains(disk, plain) {
			t.Errorf("%s holds %q in the clear", server, plain)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func (c *carver) keysIn(t *testing.T, packed []byte, ids []uint64) []uint64 {
	data, err := s2.Decode(nil, packed)
	must(t, err)
	shelf := keys.Folder(t.TempDir())
	must(t, shelf.Replace(0, data))
	store, err := keys.Open(shelf, c.r.ring)
	must(t, err)
	return slices.DeleteFunc(slices.Clone(ids), func(id uint64) bool {
		_, err := store.Get(id, keys.Content)
		return err != nil
	})
}

func TestForgettingReachesEveryServer(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3)
	c := newCarver(t, r)
	n := activeNode(t, r.options("ebb"))
	putMany(t, n.Log, 4)
	want := func(server string, ids ...uint64) {
		t.Helper()
		eventually(t, server+" opens exactly the survivors", func() bool { return slices.Equal(c.opens(t, server, 1, 2, 3, 4), ids) })
	}
	everywhere := func(ids ...uint64) {
		t.Helper()
		eventually(t, "no erasure is pending", func() bool { return !n.ErasurePending() })
		for server := range r.running {
			// At once, since that is what is promised; but a replica may get the newest seal a moment late.
			if found := c.opens(t, server, 1, 2, 3, 4); len(found) > 0 && !slices.Equal(found, ids) {
				t.Fatalf("%s opens %v, want %v", server, found, ids)
			}
			want(server, ids...)
		}
	}
	everywhere(1, 2, 3, 4)
	must(t, n.Keys.Destroy([]keys.Erasure{{Slot: 1}}))
	everywhere(2, 3, 4)

	// A stop between the change and the forgetting: the next node finishes it.
	shelf := n.streams.(*cluster).shelf
	shelf.stopTending()
	unfinished, err := keys.Open(struct{ keys.Shelf }{shelf}, r.ring)
	must(t, err)
	must(t, unfinished.Destroy([]keys.Erasure{{Slot: 2}}))
	want("n1", 2, 3, 4)
	must(t, n.close())
	n = activeNode(t, r.options("ebb"))
	everywhere(3, 4)

	// The carver listens through n3.
	kill(r.running["n1"])
	eventually(t, "the key is destroyed", func() bool { return n.Keys.Destroy([]keys.Erasure{{Slot: 3}}) == nil })
	if !n.ErasurePending() {
		t.Error("no erasure is pending while a server is down")
	}
	want("n1", 3, 4)
	want("n2", 4)
	must(t, n.close())
	if n = activeNode(t, r.options("ebb")); !n.ErasurePending() {
		t.Error("the next node does not know that an erasure is pending")
	}
	r.start("n1")
	everywhere(4)

	eventually(t, "only the newest seal is left", func() bool {
		left := 0
		for range r.js.StreamNames(t.Context(), jetstream.WithStreamListSubject("ebb.passing.*")).Name() {
			left++
		}
		return left == 1
	})
}
