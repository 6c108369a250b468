package testkit

import (
	"os"
	"sync"
	"testing"

	"github.com/slmlab/slmlab/slm/internal/device"
)

// CPUPluginSetting is the environment variable that names XLA's CPU plugin. `make test-xla` fetches it.
const CPUPluginSetting = "SLMLAB_TEST_XLA_CPU"

var virtual = sync.OnceValues(func() (*device.Device, error) {
	backend, err := device.LoadPlugin(os.Getenv(CPUPluginSetting), map[string]any{"cpu_device_count": int64(4)})
	return &device.Device{Backend: backend, Kind: device.CUDA, Description: "4 virtual GPUs"}, err
})

// VirtualGPUs makes four devices of XLA's CPU plugin stand in for CUDA until the test ends.
// It skips the test without that plugin.
func VirtualGPUs(t *testing.T) *device.Device {
	t.Helper()
	if os.Getenv(CPUPluginSetting) == "" {
		t.Skip("no " + CPUPluginSetting)
	}
	open := device.OpenCUDA
	t.Cleanup(func() { device.OpenCUDA = open })
	device.OpenCUDA = virtual
	return Must(virtual())
}
