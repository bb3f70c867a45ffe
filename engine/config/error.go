package config

import "fmt"

// The codes of an Error.
const (
	CodeInvalid   = "CONFIG_INVALID"
	CodeDoubtful  = "CONFIG_DOUBTFUL"            // only a warning
	CodeRetention = "RETENTION_MANIFEST_INVALID" // the fault is in a retention rule
	CodeUntried   = "CONNECTION_INCOMPLETE"      // `ebb validate --connect` can say how to mend the fault
)

// Error is a fault in a project's files. It never holds a secret's value.
type Error struct {
	File    string // relative to the project
	Line    int    // 0 when the fault is the file's as a whole
	Code    string
	Message string
	Hint    string
}

// Error gives the place, the cause and the code. The hint is left for the caller to print.
func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place = fmt.Sprintf("%s:%d", e.File, e.Line)
	}
	return fmt.Sprintf("%s: %s (%s)", place, e.Message, e.Code)
}

// CodeAndHint lets package fault report the error.
func (e *Error) CodeAndHint() (code, hint string) { return e.Code, e.Hint }
