// Package crash owns the named points at which a test can stop the process.
// They are live only in a binary built with -tags crashpoints.
package crash
