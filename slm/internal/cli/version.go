package cli

import (
	"runtime"
	"runtime/debug"
)

type versionCommand struct{}

func (versionCommand) Run(e *env) error {
	versions := map[string]string{"version": "(devel)", "go": runtime.Version()}
	if info, ok := debug.ReadBuildInfo(); ok {
		if info.Main.Version != "" {
			versions["version"] = info.Main.Version
		}
		for _, module := range info.Deps {
			if module.Path == "github.com/gomlx/gomlx" {
				versions["gomlx"] = module.Version
			}
		}
	}
	return e.print(versions, "slm %s (%s, GoMLX %s)\n", versions["version"], versions["go"], versions["gomlx"])
}
