package natstest

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
	"github.com/vmihailenco/msgpack/v5"

	"ebb/eventlog/keys"
)

// Tap has a copy of every key table and key file that one engine ever sent:
// more than any server keeps. Only the seals must come from a server's disk.
type Tap struct {
	c                    *Cluster
	tables, files, seals *nats.Subscription
	seen                 map[*nats.Subscription][][]byte
}

// Tap starts listening, through the last server, to an engine that has yet to start.
func (c *Cluster) Tap(name string) *Tap {
	tap := &Tap{c: c, seen: map[*nats.Subscription][][]byte{}}
	for subject, into := range map[string]**nats.Subscription{
		"$KV." + name + "_STATE.keys": &tap.tables, name + ".keys.*": &tap.files, name + ".passing.*": &tap.seals,
	} {
		var err error
		*into, err = c.JS.Conn().SubscribeSync(subject)
		must(c.t, err)
	}
	must(c.t, c.JS.Conn().Flush())
	return tap
}

func (tap *Tap) all(from *nats.Subscription) [][]byte {
	for message, err := from.NextMsg(0); err == nil; message, err = from.NextMsg(0) {
		tap.seen[from] = append(tap.seen[from], message.Data)
	}
	return tap.seen[from]
}

// Disk returns the bytes of every file of a server.
func (c *Cluster) Disk(server string) (disk []byte) {
	_ = filepath.WalkDir(c.Dir(server), func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path) // a folder, or a file just deleted, gives nothing
		disk = append(disk, data...)
		return nil
	})
	return disk
}

// KeyFiles returns, by number, every version of a key file that a seal on a server's disk leads to.
func (tap *Tap) KeyFiles(server string) map[uint64][][]byte {
	t, disk := tap.c.t, tap.c.Disk(server)
	must(t, tap.c.JS.Conn().Flush())
	versionKeys := map[keys.Key]uint64{}
	for _, seal := range tap.all(tap.seals) {
		if len(seal) != len(keys.Key{}) || !bytes.Contains(disk, seal) {
			continue
		}
		for _, value := range tap.all(tap.tables) {
			var table struct {
				Seal struct {
					Number uint64 `msgpack:"n"`
				} `msgpack:"seal"`
				Sealed []byte `msgpack:"files"`
			}
			var files map[uint64]struct {
				Key keys.Key `msgpack:"c"`
			}
			must(t, msgpack.Unmarshal(value, &table))
			if plain, err := new(keys.Key(seal)).Open(table.Seal.Number, table.Sealed); err == nil {
				must(t, msgpack.Unmarshal(plain, &files))
			}
			for number, file := range files {
				versionKeys[file.Key] = number
			}
		}
	}
	found := map[uint64][][]byte{}
	for key, number := range versionKeys {
		for _, sealed := range tap.all(tap.files) {
			if packed, err := key.Open(number, sealed); err == nil {
				data, err := s2.Decode(nil, packed)
				must(t, err)
				found[number] = append(found[number], data)
			}
		}
	}
	return found
}
