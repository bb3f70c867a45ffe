// Package plural owns writing a number with its noun.
package plural

import "fmt"

// Count gives "1 row" or "3 rows".
func Count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}
