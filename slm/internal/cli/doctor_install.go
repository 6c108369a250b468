//go:build linux && amd64 && cgo && !cpuonly

package cli

import (
	"os"
	"path/filepath"

	"github.com/gomlx/go-xla/installer"

	"github.com/slmlab/slmlab/slm/internal/device"
)

func installPlugin() error {
	home, err := installer.DefaultHomeLibPath()
	if err != nil {
		return err
	}
	// The installer reports on standard output, which is kept for results.
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = os.Stderr
	return installer.CudaInstall("cuda13", device.PluginVersion, filepath.Join(home, "go-xla"), false, installer.Normal)
}
