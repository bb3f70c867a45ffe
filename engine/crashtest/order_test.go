package crashtest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// The steps that cannot be taken back, each of which must follow some flush.
const (
	stepACK       = "an ACK"
	step2xx       = "a 2xx"
	stepRemoval   = "removing a source file"
	stepForget    = "forgetting a source file"
	stepDelivered = "committing a file delivery"
	stepOutput    = "naming an output"
	stepReplace   = "renaming a file into place"
	stepDelete    = "deleting on expiry"
	stepDestroy   = "destroying a key"
	stepRetire    = "zeroing a replaced key file"
	stepReceipt   = "ending a purge"
	stepTruncate  = "truncating the log"
)

const blocks = "/streams/EVENTS/msgs/"

// order follows a trace, and finds the steps that come before what they depend on is durable.
type order struct {
	dir  string
	idOf func(n int) uint64
	// taken counts the steps seen, and early has a word on each that came too soon.
	taken map[string]int
	early map[string][]string

	nodes map[string]*node
	// By message id: where the log says so, and where its content key was zeroed.
	received, delivered, archived, doomed, zeroed map[uint64]written
	archives, stages                              map[uint64]*node
	purged                                        []uint64
	checkpoint, carried, sourceGone               written
}

func checkOrder(calls []call, dir string, idOf func(n int) uint64) *order {
	o := &order{
		dir: dir, idOf: idOf, taken: map[string]int{}, early: map[string][]string{}, nodes: map[string]*node{},
		received: map[uint64]written{}, delivered: map[uint64]written{}, archived: map[uint64]written{}, doomed: map[uint64]written{},
		zeroed: map[uint64]written{}, archives: map[uint64]*node{}, stages: map[uint64]*node{},
	}
	// A call may take effect as soon as it begins, and is sure to have only once it ends.
	type moment struct {
		line int
		do   func()
	}
	var moments []moment
	for _, c := range calls {
		moments = append(moments, moment{c.began, func() { o.judge(c) }}, moment{c.ended, func() { o.apply(c) }})
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return cmp.Compare(a.line, b.line) })
	for _, m := range moments {
		m.do()
	}
	return o
}

func (o *order) node(path string) *node {
	if o.nodes[path] == nil {
		o.nodes[path] = &node{changed: -1}
	}
	return o.nodes[path]
}

func (o *order) need(c call, step string, holds bool, what string, id uint64) {
	if o.taken[step]++; !holds {
		o.early[step] = append(o.early[step], fmt.Sprintf("line %d, %s %s, message %d: %s is not durable", c.began, c.name, c.path, id, what))
	}
}

var (
	accepted = regexp.MustCompile(`\rMSA\|AA\|C(\d+)`)
	number   = regexp.MustCompile(`\d+`)
	stage    = regexp.MustCompile(`/out/\.ebb-\w+-(\d+)-\d+$`)
)

func atoi(text string) uint64 {
	n, _ := strconv.ParseUint(text, 10, 64) // a pattern matched digits
	return n
}

// needStored wants a message's commit, and the keys without which it is noise.
func (o *order) needStored(c call, step string, id uint64) {
	o.need(c, step, o.received[id].durable(), "its commit", id)
	for name, n := range o.nodes {
		if path.Dir(name) == o.dir+"/.ebb/data/keys" && strings.HasSuffix(name, keys.FileName(id/keys.SlotsPerFile)) {
			o.need(c, step, n.flushed > 0 && n.reachable(), "its key file", id)
		}
	}
}

func (o *order) judge(c call) {
	switch inProject := strings.HasPrefix(c.path, o.dir); {
	case c.name == "write" && strings.HasPrefix(c.path, "TCP"):
		o.judgeAnswer(c)
	case c.name == "write" && strings.Contains(c.path, blocks):
		o.judgeCommit(c, eventsIn(c.data))
	case c.name == "write" && strings.HasSuffix(c.path, ".keys"):
		for _, id := range o.zeroedBy(c) {
			o.need(c, stepDestroy, o.doomed[id].durable(), "the commit that drops it", id)
		}
	case c.name == "write" && strings.HasSuffix(c.path, ".keys(deleted)"):
		o.need(c, stepRetire, o.node(strings.TrimSuffix(c.path, "(deleted)")).now().durable(), "the file that replaces it", 0)
	case c.name == "unlink" && path.Dir(c.path) == o.dir+"/in":
		for _, n := range number.FindAllString(strings.TrimSuffix(path.Base(c.path), ".hl7"), -1) {
			o.needStored(c, stepRemoval, o.idOf(int(atoi(n))))
		}
	case c.to != "" && stage.MatchString(c.path):
		id := atoi(stage.FindStringSubmatch(c.path)[1])
		o.need(c, stepOutput, o.delivered[id].durable(), "the commit of its delivery", id)
	case c.name != "open" && c.name != "fsync" && c.name != "write" && strings.Contains(c.path, blocks) && strings.HasSuffix(c.path, ".blk"):
		o.need(c, stepTruncate, o.checkpoint.durable() && o.checkpoint.line > o.carried.line, "a checkpoint behind the carried rows", 0)
		for id, w := range o.doomed {
			if w.line < o.carried.line && o.received[id].file != nil {
				o.need(c, stepTruncate, o.zeroed[id].durable(), "the destruction of its key", id)
			}
		}
	case c.to != "" && inProject && !strings.Contains(c.path, "/jetstream/"):
		n := o.node(c.path)
		o.need(c, stepReplace, n.flushed > n.changed, "its content", 0)
	}
}

func (o *order) judgeAnswer(c call) {
	for _, found := range accepted.FindAllSubmatch(c.data, -1) {
		o.needStored(c, stepACK, o.idOf(int(atoi(string(found[1])))))
	}
	if _, body, _ := bytes.Cut(c.data, []byte("\r\n\r\n")); bytes.HasPrefix(c.data, []byte("HTTP/1.1 2")) {
		var answer struct{ IDs []uint64 }
		o.need(c, step2xx, json.Unmarshal(body, &answer) == nil && len(answer.IDs) > 0, "what it does not name", 0)
		for _, id := range answer.IDs {
			o.needStored(c, step2xx, id)
		}
	}
}

func (o *order) judgeCommit(c call, events []event.Event) {
	isPurge := slices.ContainsFunc(events, func(e event.Event) bool { _, ok := e.(*event.Purged); return ok })
	for _, e := range events {
		switch e := e.(type) {
		case *event.FileTaken:
			if e.Count == 0 {
				o.need(c, stepForget, o.sourceGone.durable(), "its removal", 0)
			}
		case *event.Attempted:
			if e.Destination == "file" && e.Status == event.Delivered {
				o.need(c, stepDelivered, o.stages[e.ID] != nil && o.stages[e.ID].now().durable(), "its staged file", e.ID)
			}
		case *event.Deleted:
			for i := 0; i < len(e.IDs) && !isPurge; i++ {
				id := e.IDs[i]
				o.need(c, stepDelete, o.archived[id].durable() && o.archives[id].changed > 0 && o.archives[id].now().durable(), "its archive", id)
			}
		case *event.PurgeEnded:
			for _, id := range o.purged {
				o.need(c, stepReceipt, o.zeroed[id].durable(), "the destruction of its key", id)
			}
		}
	}
}

// zeroedBy returns the stored messages whose content key a write is the first to zero.
func (o *order) zeroedBy(c call) (ids []uint64) {
	const keySize = 56 // two to a slot
	for id := range o.received {
		at := keys.HeaderSize + int(id%keys.SlotsPerFile)*2*keySize - c.offset
		inWrite := path.Base(c.path) == keys.FileName(id/keys.SlotsPerFile) && at < len(c.data) && at+keySize > 0
		// A few zeros at the edge of a write may be part of a key.
		if key := c.data[min(max(at, 0), len(c.data)):max(min(at+keySize, len(c.data)), 0)]; inWrite && len(key) >= 8 && len(bytes.Trim(key, "\x00")) == 0 && o.zeroed[id].file == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

func (o *order) apply(c call) {
	place := func(name string, n *node) {
		n.parent, n.named, o.nodes[name] = o.node(path.Dir(name)), c.ended, n
	}
	switch c.name {
	case "open", "mkdir":
		if c.creates && o.nodes[c.path] == nil {
			place(c.path, &node{})
		}
		if found := stage.FindStringSubmatch(c.path); found != nil {
			o.stages[atoi(found[1])] = o.node(c.path)
		}
		if c.flushes {
			o.node(c.path).writesThrough = true
		}
	case "rename", "link":
		if place(c.to, o.node(c.path)); c.name == "rename" {
			delete(o.nodes, c.path)
		}
	case "unlink":
		if delete(o.nodes, c.path); path.Dir(c.path) == o.dir+"/in" {
			o.sourceGone = written{o.node(o.dir + "/in"), c.ended}
		}
	case "fsync":
		n := o.node(c.path)
		n.flushed = max(n.flushed, c.began)
	case "write":
		n := o.node(c.path)
		if n.changed = c.ended; n.writesThrough {
			n.flushed = c.ended + 1
		}
		if strings.Contains(c.path, blocks) {
			o.noteEvents(n.now(), eventsIn(c.data))
		} else if strings.HasSuffix(c.path, ".keys") {
			note(o.zeroed, n.now(), o.zeroedBy(c)...)
		}
	}
}

// note keeps the first write that said something of each id.
func note(into map[uint64]written, w written, ids ...uint64) {
	for _, id := range ids {
		into[id] = cmp.Or(into[id], w)
	}
}

func (o *order) noteEvents(w written, events []event.Event) {
	for _, e := range events {
		switch e := e.(type) {
		case *event.Received:
			note(o.received, w, e.ID)
		case *event.Attempted:
			note(o.delivered, w, e.ID)
		case *event.Archived:
			for _, id := range e.IDs {
				o.archived[id], o.archives[id] = w, o.node(o.dir+"/archive/"+e.File)
			}
		case *event.ContentDropped:
			note(o.doomed, w, e.IDs...)
		case *event.Deleted:
			note(o.doomed, w, e.IDs...)
		case *event.Purged:
			// The trace does not show the whole of a large commit.
			o.purged = append(o.purged, slices.DeleteFunc(e.IDs, func(id uint64) bool { return o.received[id].file == nil })...)
		case *event.Carried:
			o.carried = w
		case *event.Checkpoint:
			o.checkpoint = w
		}
	}
}
