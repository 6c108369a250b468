package device

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/pbnjay/memory"
)

const gib = 1 << 30

// memoryFraction is the share of a GPU's free memory that XLA may take. The rest is for CUDA's libraries.
const memoryFraction = 0.9

// freeAtStart is the GPU's free memory before this process took any.
var freeAtStart = sync.OnceValue(func() int64 { return gpuBytes("memory.free") })

// XLA reads its flags once in a process, so these count only until the GPU is first opened.
var (
	dumpFolder atomic.Pointer[string]
	frugal     atomic.Bool
)

// roomyGPU is the free memory from which speed comes before memory by default.
const roomyGPU = 32 * gib

// SpareMemory asks a GPU that is not open yet to put memory before speed.
func SpareMemory() { frugal.Store(true) }

// overlapsKernels decides whether independent kernels run side by side. That
// shortens a step by up to a tenth, and takes up to half as much memory again.
var overlapsKernels = sync.OnceValue(func() bool { return !frugal.Load() && freeAtStart() >= roomyGPU })

// Overlaps reports whether d runs kernels side by side, at a cost in memory.
func (d *Device) Overlaps() bool { return d.Kind == CUDA && overlapsKernels() }

// gpuBytes asks nvidia-smi for an amount of memory, and gives 0 if it cannot say.
func gpuBytes(field string) int64 {
	var mebibytes int64
	if text, err := nvidiaSMI("--query-gpu=" + field); err == nil {
		_, _ = fmt.Sscan(text, &mebibytes)
	}
	return mebibytes << 20
}

// FreeMemory returns the bytes that programs can count on, or 0 for no known limit. On the
// CPU that is half of all there is: a figure that does not vary, so that a resumed run is split as before.
func (d *Device) FreeMemory() int64 {
	if d.Kind == CUDA {
		return int64(memoryFraction * float64(freeAtStart()))
	}
	total := float64(memory.TotalMemory())
	if allowed, err := numberIn("/sys/fs/cgroup/memory.max", anyNumber); err == nil { // in a container
		total = min(total, allowed)
	}
	return int64(total / 2)
}

// Meter measures the memory of a benchmark. Make it before the device is opened.
//
// With JAX's plugin go-xla's memory statistics read 0, so it has XLA write its reports to a folder.
type Meter struct {
	dumps string
}

// NewMeter starts measuring.
func NewMeter() (*Meter, error) {
	dumps, err := os.MkdirTemp("", "slmlab-xla")
	dumpFolder.Store(&dumps)
	return &Meter{dumps}, err
}

// Close removes the reports.
func (m *Meter) Close() error {
	dumpFolder.Store(nil)
	return os.RemoveAll(m.dumps)
}

var (
	assignedBytes = regexp.MustCompile(`Total bytes(?: used)?: (\d+)`)
	anyNumber     = regexp.MustCompile(`(\d+)`)
	residentKiB   = regexp.MustCompile(`VmHWM:\s*(\d+)`)
)

// Read returns, in GiB, the most that a compiled program is assigned, and what
// the process holds on the device. On the CPU both are the peak resident memory.
func (m *Meter) Read(d *Device) (peak, process float64) {
	if d.Kind == CPU {
		resident, err := numberIn("/proc/self/status", residentKiB)
		if resident *= 1024; err != nil {
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			resident = float64(stats.Sys)
		}
		return resident / gib, resident / gib
	}
	reports, _ := filepath.Glob(filepath.Join(m.dumps, "*memory-usage-report.txt"))
	for _, report := range reports {
		assigned, _ := numberIn(report, assignedBytes)
		peak = max(peak, assigned/gib)
	}
	return peak, float64(processBytes()) / gib
}

func numberIn(path string, pattern *regexp.Regexp) (float64, error) {
	text, err := os.ReadFile(path)
	match := pattern.FindSubmatch(text)
	if match == nil {
		return 0, errors.Join(err, errors.New("no such number"))
	}
	return strconv.ParseFloat(string(match[1]), 64)
}

// processBytes is this process's memory on the GPU. Where a container hides
// process ids, it is what the card has lost since the device was opened.
func processBytes() int64 {
	listing, _ := nvidiaSMI("--query-compute-apps=pid,used_memory")
	own := regexp.MustCompile(fmt.Sprintf(`(?m)^%d, (\d+)`, os.Getpid())).FindStringSubmatch(listing)
	if own == nil {
		return max(freeAtStart()-gpuBytes("memory.free"), 0)
	}
	mebibytes, _ := strconv.ParseInt(own[1], 10, 64)
	return mebibytes << 20
}
