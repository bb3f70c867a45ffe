//go:build !crashpoints

package crash

// At marks a durable step. It does nothing in an ordinary build.
func At(string) {}
