package event

// kind numbers an event in the log. A number is never used for anything else.
type kind uint8

func (*Received) kind() kind       { return 1 }
func (*Carried) kind() kind        { return 2 }
func (*Restored) kind() kind       { return 3 }
func (*Derived) kind() kind        { return 4 }
func (*Attempted) kind() kind      { return 5 }
func (*Replayed) kind() kind       { return 6 }
func (*GivenUp) kind() kind        { return 7 }
func (*ContentDropped) kind() kind { return 8 }
func (*Archived) kind() kind       { return 9 }
func (*Deleted) kind() kind        { return 10 }
func (*Purged) kind() kind         { return 11 }
func (*Held) kind() kind           { return 12 }
func (*Released) kind() kind       { return 13 }
func (*PurgeBegan) kind() kind     { return 14 }
func (*PurgeEnded) kind() kind     { return 15 }
func (*Audited) kind() kind        { return 16 }
func (*AuditPruned) kind() kind    { return 17 }
func (*Forwarded) kind() kind      { return 18 }
func (*Defined) kind() kind        { return 19 }
func (*Switched) kind() kind       { return 20 }
func (*Configured) kind() kind     { return 21 }
func (*FileTaken) kind() kind      { return 22 }
func (*Swept) kind() kind          { return 23 }
func (*Doubted) kind() kind        { return 24 }
func (*Checkpoint) kind() kind     { return 25 }
func (*DropsAudited) kind() kind   { return 26 }

var kinds = register(
	blank[Received],
	blank[Carried],
	blank[Restored],
	blank[Derived],
	blank[Attempted],
	blank[Replayed],
	blank[GivenUp],
	blank[ContentDropped],
	blank[Archived],
	blank[Deleted],
	blank[Purged],
	blank[Held],
	blank[Released],
	blank[PurgeBegan],
	blank[PurgeEnded],
	blank[Audited],
	blank[AuditPruned],
	blank[Forwarded],
	blank[Defined],
	blank[Switched],
	blank[Configured],
	blank[FileTaken],
	blank[Swept],
	blank[Doubted],
	blank[Checkpoint],
	blank[DropsAudited],
)

func blank[T any, P interface {
	*T
	Event
}]() Event {
	return P(new(T))
}

func register(makers ...func() Event) (byKind [256]func() Event) {
	for _, maker := range makers {
		byKind[maker().kind()] = maker
	}
	return byKind
}
