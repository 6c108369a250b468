package device

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pbnjay/memory"
)

// GiB is the unit in which memory is reported.
const GiB = 1 << 30

// memoryFraction is the share of a GPU's free memory that XLA may take. The rest is for CUDA's libraries.
const memoryFraction = 0.9

// gpuAtStart is the GPU before this process took any of its memory.
var gpuAtStart = sync.OnceValue(func() (gpu struct {
	description string
	free        int64
}) {
	var asking sync.WaitGroup
	asking.Go(func() { gpu.description, _ = DescribeGPU() })
	gpu.free = gpuBytes("memory.free")
	asking.Wait()
	return gpu
})

// frugal counts only until the GPU is first opened, because XLA reads its flags once in a process.
var frugal atomic.Bool

// roomyGPU is the free memory from which speed comes before memory by default.
const roomyGPU = 32 * GiB

// SpareMemory asks a GPU that is not open yet to put memory before speed.
func SpareMemory() { frugal.Store(true) }

// overlapsKernels decides whether independent kernels run side by side. That
// shortens a step by up to a tenth, and takes up to 60% more memory.
var overlapsKernels = sync.OnceValue(func() bool { return !frugal.Load() && gpuAtStart().free >= roomyGPU })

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
		return int64(memoryFraction * float64(gpuAtStart().free))
	}
	total := float64(memory.TotalMemory())
	if allowed, err := numberIn("/sys/fs/cgroup/memory.max", anyNumber); err == nil { // in a container
		total = min(total, allowed)
	}
	return int64(total / 2)
}

// Peak runs f, and returns the most bytes that it finds in use meanwhile: those that the
// first GPU's allocator has handed out, or on the CPU all that the process has resident.
func (d *Device) Peak(f func()) (most int64) {
	if d.Kind == CPU { // the backend's activations are outside Go's heap, and stay from call to call
		f()
		return resident(residentKiB)
	}
	// XLA's own peak cannot be reset, and counts what it takes to tune its kernels. A call holds its memory throughout.
	var done atomic.Bool
	var watching sync.WaitGroup
	watching.Go(func() {
		for most = bytesOnGPU(); !done.Load(); time.Sleep(time.Millisecond) {
			most = max(most, bytesOnGPU())
		}
	})
	defer watching.Wait()
	defer done.Store(true)
	f()
	return
}

var (
	anyNumber       = regexp.MustCompile(`(\d+)`)
	residentKiB     = regexp.MustCompile(`VmRSS:\s*(\d+)`)
	mostResidentKiB = regexp.MustCompile(`VmHWM:\s*(\d+)`)
)

// ProcessBytes returns all that the process holds on a GPU, or on the CPU its peak resident memory.
func (d *Device) ProcessBytes() int64 {
	if d.Kind == CUDA {
		return processBytes()
	}
	return resident(mostResidentKiB)
}

// resident returns one of Linux's figures for the process's memory. Elsewhere it is what Go's runtime holds.
func resident(figure *regexp.Regexp) int64 {
	if kibibytes, err := numberIn("/proc/self/status", figure); err == nil {
		return int64(kibibytes) << 10
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.Sys)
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
		return max(gpuAtStart().free-gpuBytes("memory.free"), 0)
	}
	mebibytes, _ := strconv.ParseInt(own[1], 10, 64)
	return mebibytes << 20
}
