// Package crashtest owns the tests that stop the real binary, fill its disk
// and fail its writes, and the model of the promises that they check it
// against. docs/reliability.md says what each test holds.
package crashtest
