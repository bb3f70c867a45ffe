// Ebb receives messages, transforms and delivers them, and forgets them on schedule.
package main

import (
	"os"

	"ebb/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
