package audit

import (
	"cmp"
	"fmt"
)

// A link is what the chain needs to know of one line.
type link struct {
	Head
	line    int
	prev    Hash
	flaw    string // why the line is not an entry that the key signed, or ""
	through Head   // what a Prune entry vouches for
}

const (
	flawForm      = "the line is not a whole audit entry as Ebb writes it"
	flawHash      = "its hash does not match its text"
	flawSignature = "its signature does not match"
)

// chain follows links up to the first that does not fit, which is the mismatch. Only the later lines show whether an
// entry was changed, removed, moved or inserted there, so the chain reads them all before it gives its verdict.
type chain struct {
	VerifyOptions
	first   link // the first that fitted
	head    Head
	lines   int
	repeats int
	hashes  []Hash // from first on, kept only for AllowRepeats

	signed     bool // some line is signed by the key
	pruned     Head // the furthest checkpoint
	claimed    Head // the last checkpoint in a line whose hash is wrong; that line is itself a fault
	earlier    link // the lowest entry found that belongs before first
	firstAgain bool // first was found a second time

	mismatch      *link
	flawed        uint64 // flawed lines from mismatch up to resumed
	resumed       uint64 // the first signed entry after mismatch
	mismatchAgain bool   // mismatch was found a second time
	nextFound     bool   // the entry that belongs in mismatch's place was found later
}

func (c *chain) add(l link) {
	c.lines = l.line
	if l.flaw == "" {
		c.note(l)
	} else if l.through.ID != 0 && l.flaw == flawHash {
		c.claimed = l.through
	}
	switch {
	case c.mismatch != nil:
		c.addAfterMismatch(l)
	case l.flaw == "" && c.follows(l):
		c.first, c.head = cmp.Or(c.first, l), l.Head
		if c.AllowRepeats {
			c.hashes = append(c.hashes, l.Hash)
		}
	case l.flaw == "" && c.isRepeat(l):
		c.repeats++
	default:
		mismatch := l
		c.mismatch, c.flawed = &mismatch, 1
	}
}

// follows reports whether l can come next. Any entry can be the first.
func (c *chain) follows(l link) bool {
	return c.head.ID == 0 || (l.ID == c.head.ID+1 && l.prev == c.head.Hash)
}

// isRepeat reports whether l is an exact copy of an earlier entry, and such copies are allowed.
func (c *chain) isRepeat(l link) bool {
	i := l.ID - c.first.ID
	return i < uint64(len(c.hashes)) && c.hashes[i] == l.Hash
}

// note keeps what a signed entry says about the start of the log.
func (c *chain) note(l link) {
	c.signed = true
	c.firstAgain = c.firstAgain || l.Head == c.first.Head
	if l.through.ID > c.pruned.ID {
		c.pruned = l.through
	}
	if l.ID < cmp.Or(c.earlier.ID, c.first.ID) {
		c.earlier = l
	}
}

func (c *chain) addAfterMismatch(l link) {
	c.nextFound = c.nextFound || l.ID == c.head.ID+1
	switch {
	case l.flaw == "":
		c.resumed = cmp.Or(c.resumed, l.ID)
		c.mismatchAgain = c.mismatchAgain || l.Head == c.mismatch.Head
	case c.resumed == 0:
		c.flawed++
	}
}

// verdict returns the fault that comes first in the log, if there is one.
func (c *chain) verdict() error {
	switch {
	case c.mismatch == nil && c.head.ID == 0:
		return ErrEmpty
	case !c.signed && c.mismatch.flaw == flawSignature:
		return ErrWrongKey
	}
	if fault := cmp.Or(c.atStart(), c.atMismatch(), c.atEnd()); fault != nil {
		return fault
	}
	return nil
}

func (c *chain) atStart() *Fault {
	before := Head{c.first.ID - 1, c.first.prev}
	switch {
	case c.earlier.ID != 0 && c.firstAgain:
		return &Fault{Inserted, c.first.ID, c.first.line, "it is a copy of a later line"}
	case c.earlier.ID != 0:
		return &Fault{Reordered, c.earlier.ID, c.earlier.line, fmt.Sprintf("it comes after entry %d", c.first.ID)}
	case c.first.ID <= max(c.MayStartAt, 1) || c.pruned == before || c.pruned.ID > before.ID:
		return nil
	case c.claimed == before: // the checkpoint itself is what was altered
		return nil
	case c.pruned.ID == before.ID:
		return &Fault{Changed, c.first.ID, c.first.line, "it does not follow the entry that the checkpoint names"}
	default:
		return &Fault{Removed, c.pruned.ID + 1, c.first.line,
			fmt.Sprintf("the log starts at entry %d, and no %s entry accounts for that", c.first.ID, Prune)}
	}
}

func (c *chain) atMismatch() *Fault {
	m, next := c.mismatch, c.head.ID+1
	switch {
	case m == nil:
		return nil
	case m.flaw != "":
		return c.atFlaw()
	case m.ID < next:
		return &Fault{Inserted, m.ID, m.line, fmt.Sprintf("its id is used again after entry %d", c.head.ID)}
	case m.ID == next && !c.nextFound:
		return &Fault{Changed, m.ID, m.line, fmt.Sprintf("it is signed, but follows another entry %d than the one here", c.head.ID)}
	case m.ID == next || (c.nextFound && c.mismatchAgain):
		return &Fault{Inserted, m.ID, m.line, fmt.Sprintf("it does not belong after entry %d", c.head.ID)}
	case c.nextFound:
		return &Fault{Reordered, next, m.line, fmt.Sprintf("entry %d comes before it", m.ID)}
	default:
		return &Fault{Removed, next, m.line, fmt.Sprintf("entry %d follows entry %d", m.ID, c.head.ID)}
	}
}

// atFlaw tells a line that replaced an entry from one that was added to them.
func (c *chain) atFlaw() *Fault {
	m, next := c.mismatch, c.head.ID+1
	if c.head.ID == 0 { // the log may start anywhere: count back from what is signed
		switch {
		case c.resumed == 0:
			next = max(m.ID, 1)
		case c.resumed == m.ID && m.flaw == flawSignature:
			next = m.ID
		default:
			next = c.resumed - min(c.flawed, c.resumed-1)
		}
	}
	extraAtEnd := c.resumed == 0 && m.ID != 0 && m.ID < next && m.prev != c.head.Hash
	if c.resumed == next || extraAtEnd {
		return &Fault{Inserted, cmp.Or(m.ID, next), m.line, fmt.Sprintf("%s; it stands before entry %d", m.flaw, next)}
	}
	return &Fault{Changed, next, m.line, m.flaw}
}

func (c *chain) atEnd() *Fault {
	switch {
	case c.head.ID < c.Reaches.ID:
		return &Fault{Removed, c.head.ID + 1, c.lines + 1, fmt.Sprintf("the log should reach entry %d", c.Reaches.ID)}
	case c.head.ID == c.Reaches.ID && c.head != c.Reaches:
		return &Fault{Changed, c.head.ID, c.lines, "its hash is not the one on record"}
	default:
		return nil
	}
}
