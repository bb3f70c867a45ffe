package crashtest

import (
	"encoding/binary"
	"regexp"
	"strconv"
	"strings"

	"ebb/eventlog/event"
)

// traced are the system calls that change a file or a name, flush one, or answer a peer.
const traced = "/^(open|openat|mkdir|mkdirat|write|pwrite64|ftruncate|fsync|fdatasync|rename|renameat2?|link|linkat|unlink|unlinkat)$"

// call is a system call that succeeded.
type call struct {
	name string
	// began and ended are lines of the trace. They differ if another thread came between.
	began, ended int
	// path is the file or socket that it acts on, and to is a new name for that.
	path, to string
	// data is the start of what it wrote, at offset.
	data   []byte
	offset int
	// creates and flushes are the flags of an open.
	creates, flushes bool
}

var (
	wholeCall  = regexp.MustCompile(`^(\w+)\((.*)\) += \d+`)
	descriptor = regexp.MustCompile(`^(?:\d+|AT_FDCWD)<(.*?)>(\(deleted\))?(?:, |$)`)
)

// parseTrace reads the output of strace -f -yy -x.
func parseTrace(text string) (calls []call) {
	type start struct {
		text string
		line int
	}
	unfinished := map[string]start{}
	for n, line := range strings.Split(text, "\n") {
		thread, rest, _ := strings.Cut(line, " ")
		at := start{strings.TrimLeft(rest, " "), n + 1}
		if head, cut := strings.CutSuffix(at.text, " <unfinished ...>"); cut {
			unfinished[thread] = start{head, at.line}
			continue
		} else if strings.HasPrefix(at.text, "<... ") {
			_, tail, _ := strings.Cut(at.text, " resumed>")
			at = start{unfinished[thread].text + tail, unfinished[thread].line}
		}
		if found := wholeCall.FindStringSubmatch(at.text); found != nil {
			calls = append(calls, parseCall(call{name: found[1], began: at.line, ended: n + 1}, found[2]))
		}
	}
	return calls
}

func parseCall(c call, args string) call {
	next := func() (file, text string) {
		if found := descriptor.FindStringSubmatch(args); found != nil {
			file, args = found[1]+found[2], args[len(found[0]):]
		}
		quoted, _ := strconv.QuotedPrefix(args) // empty where the call takes no string
		text, _ = strconv.Unquote(quoted)
		args = strings.TrimPrefix(args[len(quoted):], ", ")
		return file, text
	}
	name := func() string {
		dir, path := next()
		if strings.HasPrefix(path, "/") {
			return path
		}
		return dir + "/" + path
	}
	switch c.name = strings.TrimSuffix(strings.TrimSuffix(c.name, "at2"), "at"); c.name {
	case "open", "mkdir", "unlink", "rename", "link":
		if c.path = name(); c.name == "rename" || c.name == "link" {
			c.to = name()
		}
		c.creates, c.flushes = c.name == "mkdir" || strings.Contains(args, "O_CREAT"), strings.Contains(args, "SYNC")
	default:
		file, text := next()
		if c.path, c.data = file, []byte(text); c.name == "pwrite64" {
			c.offset, _ = strconv.Atoi(args[strings.LastIndex(args, " ")+1:])
		}
		c.name = strings.NewReplacer("pwrite64", "write", "fdatasync", "fsync").Replace(c.name)
	}
	return c
}

// eventsIn decodes a write to a block of EVENTS, if the trace shows all of a commit of one part.
// The layouts are those of eventlog/frame.go and eventlog/record.go.
func eventsIn(frame []byte) []event.Event {
	const frameHeader, checksum, recordHeader, hasHeaders, firstAndLast = 22, 8, 34, 1 << 31, 3
	if len(frame) < frameHeader+checksum+recordHeader || binary.LittleEndian.Uint32(frame) != uint32(len(frame))|hasHeaders {
		return nil
	}
	headers := frame[frameHeader+binary.LittleEndian.Uint16(frame[frameHeader-2:]):]
	record := headers[4+binary.LittleEndian.Uint32(headers) : len(headers)-checksum]
	if record[1] != firstAndLast {
		return nil
	}
	commit, err := event.Decode(record[recordHeader:])
	if err != nil {
		return nil
	}
	return commit.Events
}

// node is a file or a folder, and how much of it a power cut would leave.
type node struct {
	// parent is nil for what was there before the trace.
	parent *node
	// named and changed are the lines at which it got its name, and its content or names last changed.
	named, changed int
	// flushed is the line at which its last finished flush began: that covers all before.
	flushed       int
	writesThrough bool
}

// reachable reports whether its name, and that of every folder above, is flushed.
func (n *node) reachable() bool {
	return n.parent == nil || n.parent.flushed > n.named && n.parent.reachable()
}

// now is all that was written to it so far.
func (n *node) now() written { return written{n, n.changed} }

// written is a write to a file.
type written struct {
	file *node
	line int
}

// durable reports whether it happened, and would survive a power cut.
func (w written) durable() bool {
	return w.file != nil && w.file.flushed > w.line && w.file.reachable()
}
