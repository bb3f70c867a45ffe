// Package docs owns the manual, and the tests that hold its examples, links and
// cited test names to the program.
package docs
