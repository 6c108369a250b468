// Slm trains, grows, inspects and runs small language models. See `slm --help`.
package main

import (
	"os"

	"github.com/slmlab/slmlab/slm/internal/cli"
)

func main() { cli.Main(os.Args[1:]) }
