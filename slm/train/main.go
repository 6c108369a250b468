// Train is `slm train`, for use as `go run ./slm/train`.
package main

import (
	"os"

	"github.com/slmlab/slmlab/slm/internal/cli"
)

func main() {
	relaunchIfSlow()
	cli.Main(append([]string{"train"}, os.Args[1:]...))
}
