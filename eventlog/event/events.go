package event

// Event is a fact. It holds nothing that names a patient or a tenant, except sealed.
type Event interface{ kind() kind }

// Received is a message and its outcome, in one event so that they share a flush.
type Received Message

// Carried is a message's whole state, copied forward by compaction.
type Carried Message

// Restored is a message read back from an archive. It replaces any row of that id.
type Restored struct {
	Message Message `msgpack:"m"`
}

// Derived is a message's fields, read again after their definitions changed.
type Derived struct {
	ID       uint64   `msgpack:"i"`
	Row      Blob     `msgpack:"R,omitempty"`
	Fields   Blob     `msgpack:"F,omitempty"`
	Unparsed bool     `msgpack:"u,omitempty"`
	Pins     []uint64 `msgpack:"h,omitempty"`
}

// Attempted is one try at a delivery, with the status that it led to.
type Attempted struct {
	ID          uint64 `msgpack:"i"`
	Destination string `msgpack:"d"`
	N           int    `msgpack:"n"`
	Status      Status `msgpack:"s"`
	Blocking    bool   `msgpack:"b,omitempty"`
	DropOwed    bool   `msgpack:"w,omitempty"`
	Code        string `msgpack:"c,omitempty"`
	Error       Blob   `msgpack:"E,omitempty"`
	Answer      Blob   `msgpack:"A,omitempty"`
	// Fields replaces the message's, after a response script has noted something.
	Fields Blob   `msgpack:"F,omitempty"`
	Child  uint64 `msgpack:"C,omitempty"`
	// Refused is set if the receiver answered that it could not take this message now, as by AR.
	Refused bool `msgpack:"r,omitempty"`
	// Revised is set if this is a receiver's second answer to the last attempt.
	Revised bool `msgpack:"v,omitempty"`
}

// Replayed starts a generation, for one destination or, without it, for all.
type Replayed struct {
	ID          uint64 `msgpack:"i"`
	Destination string `msgpack:"D,omitempty"`
	// Partial is set if it stands only for the deliveries whose indexes are in Replaces.
	Partial     bool       `msgpack:"p,omitempty"`
	Replaces    []int      `msgpack:"r,omitempty"`
	Outcome     Status     `msgpack:"o,omitempty"`
	Code        string     `msgpack:"C,omitempty"`
	Deliveries  []Delivery `msgpack:"d,omitempty"`
	Outputs     []int      `msgpack:"O,omitempty"`
	OutputParts Blob       `msgpack:"Q,omitempty"`
	Fields      Blob       `msgpack:"F,omitempty"`
	Error       Blob       `msgpack:"E,omitempty"`
}

// GivenUp is `ebb clear`: what is failed or pending, for one destination or for all, becomes cleared.
type GivenUp struct {
	ID          uint64 `msgpack:"i"`
	Destination string `msgpack:"D,omitempty"`
	// Only, unless 0, is the one status that is cleared.
	Only Status `msgpack:"s,omitempty"`
}

// Clears reports whether the event gives up on a delivery.
func (e *GivenUp) Clears(d *Delivery) bool {
	unsettled := d.Status == Pending || d.Status == Failed || d.Status == DryRun
	named := e.Destination == "" || e.Destination == d.Destination
	return unsettled && named && !d.Replaced && (e.Only == 0 || e.Only == d.Status)
}

// ClearsOutcome reports whether the event gives up on a message that failed before delivery.
func (e *GivenUp) ClearsOutcome(m *Message) bool {
	return m.Outcome == Failed && e.Destination == "" && (e.Only == 0 || e.Only == Failed)
}

// ContentDropped empties messages and keeps their rows.
type ContentDropped struct {
	IDs []uint64 `msgpack:"i"`
	// Unaudited names the channel of a drop after delivery, which has no entry
	// of its own: one entry soon names all such drops since the last.
	Unaudited string `msgpack:"u,omitempty"`
}

// DropsAudited goes with the entry that names a channel's oldest unaudited drops.
type DropsAudited struct {
	Channel string `msgpack:"c"`
	Count   int    `msgpack:"n"`
}

// Archived says that a checked file holds these messages at these versions.
type Archived struct {
	Channel  string   `msgpack:"c"`
	Step     string   `msgpack:"s"`
	File     string   `msgpack:"f"`
	IDs      []uint64 `msgpack:"i"`
	Versions []uint64 `msgpack:"v"`
}

// Deleted removes messages of one channel, whether by a clock, a purge or a request.
type Deleted struct {
	Channel string   `msgpack:"c"`
	IDs     []uint64 `msgpack:"i,omitempty"`
	// Hidden are deleted too, but were superseded, so the change feed leaves them out.
	Hidden []uint64 `msgpack:"h,omitempty"`
	// Owners has the ids of each tenant that a token is kept to, for that token's change feed.
	// OwnersKnown is false in a salvaged log, and in events from before Owners.
	Owners      []Owner `msgpack:"o,omitempty"`
	OwnersKnown bool    `msgpack:"k,omitempty"`
}

// Owner is one tenant's part of a Deleted.
type Owner struct {
	Tag []byte   `msgpack:"t"`
	IDs []uint64 `msgpack:"i"`
}

// Purged bars ids from ever being restored.
type Purged struct {
	IDs []uint64 `msgpack:"i"`
}

// Sealed is a Selector under the row key of a slot of its own.
type Sealed struct {
	Slot     uint64 `msgpack:"k"`
	Selector []byte `msgpack:"s"`
}

// Held places a hold.
type Held struct {
	ID       uint64 `msgpack:"i"`
	Selector Sealed `msgpack:"s"`
	At       int64  `msgpack:"t"`
	Actor    string `msgpack:"a"`
	Reason   string `msgpack:"r"`
}

// Released ends a hold.
type Released struct {
	ID uint64 `msgpack:"i"`
}

// PurgeBegan lets a purge be finished after a stop. It reaches ids below Before.
type PurgeBegan struct {
	Selector       Sealed `msgpack:"s"`
	Before         uint64 `msgpack:"b"`
	IncludePending bool   `msgpack:"p,omitempty"`
	At             int64  `msgpack:"t,omitempty"`
	// Reported is set once the purge has a receipt, and stays open only for a place that did not answer.
	Reported bool   `msgpack:"R,omitempty"`
	Actor    string `msgpack:"a"`
	Reason   string `msgpack:"r"`
	// Receipt is the id of that receipt, and Awaits names the archives and former places that the purge waits for.
	Receipt uint64   `msgpack:"i,omitempty"`
	Awaits  []string `msgpack:"w,omitempty"`
	// Missing, if set, is a digest of the archives that were missing. The purge waits for nothing else.
	Missing string `msgpack:"m,omitempty"`
	// Versions is the archived versions of records that the purge has barred.
	Versions []uint64 `msgpack:"v,omitempty"`
	// TookOver has the numbers of the unfinished purges that this one has ended, and whose work it finishes.
	TookOver []int64 `msgpack:"o,omitempty"`
	// AfterEntry is an audit entry from before it began. Older entries may have its number, if a backup was restored.
	AfterEntry uint64 `msgpack:"e,omitempty"`
	// Lost is the audit entry of the LostPurge that this one goes on with. It reaches archived rows below RowsBefore.
	Lost       uint64 `msgpack:"l,omitempty"`
	RowsBefore uint64 `msgpack:"B,omitempty"`
}

// PurgeEnded ends the purge whose selector is at Slot, or else the LostPurge whose audit entry is Lost.
type PurgeEnded struct {
	Slot uint64 `msgpack:"k"`
	Lost uint64 `msgpack:"l,omitempty"`
}

// Audited is one signed audit entry, as it is exported.
type Audited struct {
	Line []byte `msgpack:"l"`
}

// AuditPruned removes the entries up to and including Through.
type AuditPruned struct {
	Through uint64 `msgpack:"t"`
}

// Forwarded moves the cursor of a forwarder or a hook.
type Forwarded struct {
	Name    string `msgpack:"n"`
	Through uint64 `msgpack:"t"`
}

// Defined is what a channel's files last said, for when they are changed or gone.
type Defined struct {
	Channel string `msgpack:"c"`
	// Derivation is a hash of the definitions by which every stored message was
	// derived, or "" while they differ. Clock is one of the rule's field alone.
	Derivation string `msgpack:"d"`
	Clock      string `msgpack:"k,omitempty"`
	// Zones has each time zone that the channel's fields have been read in, the current one last. None is UTC.
	Zones []string `msgpack:"z,omitempty"`

	Format Format   `msgpack:"y,omitempty"`
	Fields []string `msgpack:"f,omitempty"`
	// Types has the type of each of Fields. Format 1 left it out.
	Types  []string `msgpack:"T,omitempty"`
	Index  []string `msgpack:"i,omitempty"`
	Key    string   `msgpack:"K,omitempty"`
	Tenant string   `msgpack:"t,omitempty"`
	// FormerFields is the fields that the channel has had and no longer has. HadTenant is the same for its tenant.
	FormerFields []string `msgpack:"ff,omitempty"`
	HadTenant    bool     `msgpack:"ht,omitempty"`
	// Ancestors are the channels that have handed over to this one, and Inherited is their fields.
	Ancestors []string `msgpack:"anc,omitempty"`
	Inherited []string `msgpack:"inh,omitempty"`
	// KeyPerTenant is set if each tenant has record keys of its own.
	KeyPerTenant bool `msgpack:"s,omitempty"`
	// Rule is all that format 1 recorded of the channel's retention rule.
	Rule Clocks `msgpack:"r"`
}

// Clocks are the longest periods of a rule, in milliseconds. Zero is unset.
type Clocks struct {
	Content  int64 `msgpack:"c,omitempty"`
	Metadata int64 `msgpack:"m,omitempty"`
	Failed   int64 `msgpack:"f,omitempty"`
}

// Switched sets a channel running, paused, stopped or halted; or one of its destinations running or paused.
type Switched struct {
	Channel     string `msgpack:"c"`
	Destination string `msgpack:"d,omitempty"`
	State       string `msgpack:"s"`
}

// Key is where a Checkpoint keeps the state.
func (e *Switched) Key() string {
	if e.Destination == "" {
		return e.Channel
	}
	return e.Channel + "/" + e.Destination
}

// Configured is the project's files as last audited: for each path, its hash and variables.
type Configured struct {
	Files map[string]string `msgpack:"f"`
}

// FileTaken says how many messages of a source file are stored. With none, the file is gone.
type FileTaken struct {
	Identity string `msgpack:"i"` // a keyed tag
	Count    int    `msgpack:"n,omitempty"`
}

// Swept ends a sweep.
type Swept struct {
	Errors int `msgpack:"e,omitempty"`
	// Skipped gives, for each channel or folder that could not be swept, the code.
	Skipped map[string]string `msgpack:"s,omitempty"`
}

// SweepsSuspended stops scheduled sweeps for Remaining milliseconds of running. Zero lifts that.
type SweepsSuspended struct {
	Code      string `msgpack:"c,omitempty"`
	Remaining int64  `msgpack:"r,omitempty"`
}

// Checkpoint is all state but rows and audit entries, so that the log before Floor can go.
type Checkpoint struct {
	// Floor is the first record that a replay needs.
	Floor    uint64 `msgpack:"floor"`
	NextID   uint64 `msgpack:"nextId"`
	NextSlot uint64 `msgpack:"nextSlot"`
	NextHold uint64 `msgpack:"nextHold"`
	NextRow  uint64 `msgpack:"nextRow,omitempty"`

	AuditPruned uint64 `msgpack:"auditPruned"`

	Holds    map[uint64]Held       `msgpack:"holds"`
	Purges   map[uint64]PurgeBegan `msgpack:"purges"`
	Purged   map[uint64][]byte     `msgpack:"purged"` // a bitmap for each 4,096 ids
	Cursors  map[string]uint64     `msgpack:"cursors"`
	Defined  map[string]Defined    `msgpack:"defined"`
	Switched map[string]string     `msgpack:"switched"`
	Config   map[string]string     `msgpack:"config"`
	Rules    map[string]string     `msgpack:"rules"` // see RulesAdopted
	Files    map[string]int        `msgpack:"files"`
	Drops    map[string][]uint64   `msgpack:"drops"` // unaudited, by channel
	Notes    map[string]Sealed     `msgpack:"notes,omitempty"`

	// Format is what the last Migrated said, or 0.
	Format  int                     `msgpack:"format"`
	Places  map[string]PlaceListed  `msgpack:"places"`
	Backups map[string]Backups      `msgpack:"backups"` // by master key
	Closed  map[string]TenantClosed `msgpack:"closed"`  // by tag
	// Restores has an item for each restore that lost receipts, or may have.
	Restores []LostReceipts `msgpack:"restores,omitempty"`
	// MissingHolds has, by id, the holds that a restore could not place again. Each stands until it is released or placed again.
	MissingHolds map[uint64]TaggedSelector `msgpack:"missingHolds,omitempty"`
	// LostPurges is by the id of each one's audit entry.
	LostPurges map[uint64]LostPurge `msgpack:"lostPurges,omitempty"`
	// Lists, if nil, leaves the lists as they are. A checkpoint that moves Floor must have them.
	Lists *Lists `msgpack:"lists,omitempty"`

	Suspension    SweepsSuspended `msgpack:"doubt"`
	Sweep         Swept           `msgpack:"sweep"`
	LastSweep     int64           `msgpack:"lastSweep"`
	LastGoodSweep int64           `msgpack:"lastGoodSweep"`
}

// HoldsInForce counts the holds, with those that a restore knows only by tags.
func (c *Checkpoint) HoldsInForce() int { return len(c.Holds) + len(c.MissingHolds) }
