package event

// The inventory is all that the log knows of copies outside it: archives, backups and places. Purge, rekey,
// check and policy walk it, so that a copy which is out of sight is never taken for one that does not exist.

func (*Migrated) kind() kind       { return 27 }
func (*ArchiveListed) kind() kind  { return 28 }
func (*ArchiveRemoved) kind() kind { return 29 }
func (*PlaceListed) kind() kind    { return 30 }
func (*PlaceRemoved) kind() kind   { return 31 }
func (*BackedUp) kind() kind       { return 32 }
func (*ReceiptIssued) kind() kind  { return 33 }
func (*EntryKept) kind() kind      { return 34 }
func (*IDsTaken) kind() kind       { return 38 }

func init() {
	register(
		&Migrated{}, &ArchiveListed{}, &ArchiveRemoved{}, &PlaceListed{}, &PlaceRemoved{}, &BackedUp{},
		&ReceiptIssued{}, &EntryKept{}, &IDsTaken{},
	)
}

// Migrated says that from here on the log holds all that a format promises. Format 2 promises the inventory.
type Migrated struct {
	Format int `msgpack:"f"`
}

// ArchiveListed puts an archive on the inventory, or changes what is known of it. Archived does the same for a new one.
type ArchiveListed struct {
	// File is the name that Ebb gave it, with its folder. Only the last part tells archives apart.
	File    string `msgpack:"f"`
	Channel string `msgpack:"c"`
	// First is the lowest id of its messages, if that is known.
	First uint64 `msgpack:"i,omitempty"`
	// Forgotten is when an operator gave it up for lost.
	Forgotten int64 `msgpack:"x,omitempty"`
	// Unconfirmed is set from just before the file gets its name until Ebb has seen it under that name.
	Unconfirmed bool `msgpack:"u,omitempty"`
	// Stamp is what the store's listing said of the file when its header last showed it to be this archive.
	Stamp string `msgpack:"s,omitempty"`
	// Changed is set while the file may be an older copy, with messages that were purged since.
	Changed bool `msgpack:"h,omitempty"`
}

// ArchiveRemoved takes an archive that Ebb deleted off the inventory.
type ArchiveRemoved struct {
	File string `msgpack:"f"`
}

// IDsTaken gives ids to messages that go straight to an archive, and so have no row and need no keys.
type IDsTaken struct {
	First uint64 `msgpack:"i"`
	Count int    `msgpack:"n"`
}

// PlaceListed puts a place that a configuration has named on the inventory, or changes what is known of it.
type PlaceListed struct {
	Kind string `msgpack:"k"`
	Name string `msgpack:"n"`
	// Where tells the place from another of its kind: a folder, a bucket or a table. It holds no secret.
	Where string `msgpack:"w"`
	// Used is set once Ebb has seen the place hold something.
	Used bool `msgpack:"u,omitempty"`
	// Forgotten is when an operator gave up a place that no configuration names any more.
	Forgotten int64 `msgpack:"x,omitempty"`
}

// Key is the place's key in Checkpoint.Places.
func (p PlaceListed) Key() string { return p.Kind + " " + p.Where }

// PlaceRemoved takes a place that holds nothing off the inventory.
type PlaceRemoved struct {
	Key string `msgpack:"k"`
}

// BackedUp is committed before a backup's first byte, so the backup holds it too.
type BackedUp struct {
	// KeyID names the master key that seals it, and is empty if none does.
	KeyID string `msgpack:"k"`
	At    int64  `msgpack:"t"`
}

// Backups sums up the backups under one master key.
type Backups struct {
	Count int   `msgpack:"n"`
	First int64 `msgpack:"f"`
	Last  int64 `msgpack:"l"`
}

// ReceiptIssued stores a purge's receipt, without the key that tests a guess at whom it is about.
type ReceiptIssued struct {
	// ID is that of the purge's audit entry.
	ID   uint64 `msgpack:"i"`
	JSON []byte `msgpack:"j"`
}

// LostReceipts is a time after a backup, whose receipts a restore could not bring back.
type LostReceipts struct {
	From int64 `msgpack:"f"`
	To   int64 `msgpack:"t"`
	// IDs is empty if the audit entries of that time were lost too. Incomplete is those of purges that left something.
	IDs        []uint64 `msgpack:"i,omitempty"`
	Incomplete []uint64 `msgpack:"n,omitempty"`
	// Unsure is those of purges that may have covered the restored messages in Returned, which is a list of ranges.
	Unsure   []uint64 `msgpack:"u,omitempty"`
	Returned string   `msgpack:"r,omitempty"`
	// CutShort has the first audit entry of each purge that was stopped before any entry named its selector.
	CutShort []uint64 `msgpack:"c,omitempty"`
}

// EntryKept keeps a signed audit entry outside the chain, when the audit period removes it from there.
type EntryKept struct {
	ID   uint64 `msgpack:"i"`
	Line []byte `msgpack:"l"`
}

// Lists is the state that grows for as long as a store lives, and so is not held in memory.
type Lists struct {
	Archives []ArchiveListed `msgpack:"a,omitempty"`
	Receipts []ReceiptIssued `msgpack:"r,omitempty"`
	Kept     []EntryKept     `msgpack:"k,omitempty"`
	Days     []Day           `msgpack:"d,omitempty"`
}
