//go:build !(linux && amd64 && cgo) || cpuonly

package cli

import "github.com/slmlab/slmlab/slm/internal/device"

func installPlugin() error {
	_, err := device.FindPlugin() // says why this build cannot use one
	return err
}
