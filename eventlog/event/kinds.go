package event

import (
	"fmt"
	"reflect"
)

// kind numbers an event in the log. A number is never used for anything else.
type kind uint8

func (*Received) kind() kind        { return 1 }
func (*Carried) kind() kind         { return 2 }
func (*Restored) kind() kind        { return 3 }
func (*Derived) kind() kind         { return 4 }
func (*Attempted) kind() kind       { return 5 }
func (*Replayed) kind() kind        { return 6 }
func (*GivenUp) kind() kind         { return 7 }
func (*ContentDropped) kind() kind  { return 8 }
func (*Archived) kind() kind        { return 9 }
func (*Deleted) kind() kind         { return 10 }
func (*Purged) kind() kind          { return 11 }
func (*Held) kind() kind            { return 12 }
func (*Released) kind() kind        { return 13 }
func (*PurgeBegan) kind() kind      { return 14 }
func (*PurgeEnded) kind() kind      { return 15 }
func (*Audited) kind() kind         { return 16 }
func (*AuditPruned) kind() kind     { return 17 }
func (*Forwarded) kind() kind       { return 18 }
func (*Defined) kind() kind         { return 19 }
func (*Switched) kind() kind        { return 20 }
func (*Configured) kind() kind      { return 21 }
func (*FileTaken) kind() kind       { return 22 }
func (*Swept) kind() kind           { return 23 }
func (*SweepsSuspended) kind() kind { return 24 }
func (*Checkpoint) kind() kind      { return 25 }
func (*DropsAudited) kind() kind    { return 26 }

func init() {
	register(
		&Received{}, &Carried{}, &Restored{}, &Derived{}, &Attempted{}, &Replayed{}, &GivenUp{}, &ContentDropped{},
		&Archived{}, &Deleted{}, &Purged{}, &Held{}, &Released{}, &PurgeBegan{}, &PurgeEnded{}, &Audited{},
		&AuditPruned{}, &Forwarded{}, &Defined{}, &Switched{}, &Configured{}, &FileTaken{}, &Swept{}, &SweepsSuspended{},
		&Checkpoint{}, &DropsAudited{},
	)
}

// kinds makes an empty event of each kind.
var kinds [256]func() Event

// register lets the log hold events of these types. Encode refuses any other.
func register(examples ...Event) {
	for _, example := range examples {
		if kinds[example.kind()] != nil {
			panic(fmt.Sprintf("%T has the kind of %T", example, kinds[example.kind()]()))
		}
		t := reflect.TypeOf(example).Elem()
		boundDecoding(t)
		kinds[example.kind()] = func() Event { return reflect.New(t).Interface().(Event) }
	}
}

// OneOfEach returns an empty event of every kind, so that a test can show that a reader of the log handles each.
func OneOfEach() (events []Event) {
	for _, blank := range kinds {
		if blank != nil {
			events = append(events, blank())
		}
	}
	return events
}
