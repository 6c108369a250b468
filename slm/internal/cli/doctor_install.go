//go:build linux && amd64 && cgo && !cpuonly

package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/gomlx/go-xla/installer"

	"github.com/slmlab/slmlab/slm/internal/device"
)

func installPlugin() error {
	// The installer removes what is there before it downloads anything.
	plugin := filepath.Join(device.InstallFolder(), device.InstalledFile)
	if _, err := os.Stat(plugin); err == nil {
		return fmt.Errorf("there is one already; to replace it, first remove %s", filepath.Dir(plugin))
	}
	// The installer reports on standard output, which is kept for results.
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = os.Stderr
	return installer.CudaInstall("cuda13", device.PluginVersion, device.InstallFolder(), false, installer.Normal)
}
