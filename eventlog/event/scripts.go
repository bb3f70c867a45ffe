package event

// ScriptQueue is the Destination of the delivery by which a stored message waits for its channel's scripts.
// No destination can have that name.
const ScriptQueue = "(scripts)"

// Transformed is what the scripts made of a message that waited for them. It starts no new generation.
type Transformed Replayed

func (*Transformed) kind() kind { return 60 }

func init() { register(&Transformed{}) }
