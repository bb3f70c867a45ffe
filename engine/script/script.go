// Package script owns the operator's TypeScript and JavaScript: transforms, filters, hooks and destinations. It runs
// them in goja, and stops one that loops, recurses or keeps allocating. Scripts are trusted code: the limits catch
// mistakes, and are not a sandbox.
package script

import (
	_ "embed"
	"time"

	"ebb/engine/script/hostio"
)

// Types is ebb.d.ts: the declarations that let an editor check transforms and hooks.
//
//go:embed ebb.d.ts
var Types string

// TimeLimit is how long a transform may compute for a message, and how long a hook may compute between two waits.
const TimeLimit = 5 * time.Second

const (
	maxDepth   = 2000            // nested calls
	maxGrowth  = 128 << 20       // bytes that the heap may grow during a run
	perByte    = 32              // more growth for each byte of input: parsed JSON is many times its text
	maxBytes   = hostio.MaxBytes // a string, a buffer, or all the outputs of one message
	maxItems   = 4 << 20         // an array given to a built-in
	maxOutputs = 1000
	maxLookups = 10_000 // for one message
	maxMeta    = 1 << 20
)
