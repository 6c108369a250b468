package device

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// pretendGPU makes a machine with a GPU and no plugin, and returns a folder on its PATH.
func pretendGPU(t *testing.T) string {
	dir := t.TempDir()
	if !Linked || installedPlugin() != "" {
		t.Skip("needs a build with CUDA, and no plugin in go-xla's folders")
	}
	files, open := gpuFiles, OpenCUDA
	t.Cleanup(func() { gpuFiles, OpenCUDA = files, open })
	gpuFiles, OpenCUDA = []string{dir}, startCUDA
	t.Setenv("PATH", dir)
	t.Setenv("CUDA_VISIBLE_DEVICES", "0")
	t.Setenv(PluginSetting, "")
	t.Setenv("XLA_FLAGS", "")
	return dir
}

func write(t *testing.T, path, text string) string {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o777)); err != nil {
		t.Fatal(err)
	}
	return path
}

// wantNoCUDA checks that cuda is an error with the reason, and that auto takes the CPU and gives the reason if it is loud.
func wantNoCUDA(t *testing.T, reason string, loud bool) {
	t.Helper()
	if _, err := Open(CUDA); err == nil || !strings.Contains(err.Error(), reason) {
		t.Errorf("cuda gave the error %v, want one with %q", err, reason)
	}
	if d, err := Open(Auto); err != nil || d.Kind != CPU || strings.Contains(d.Description, reason) != loud || loud && !d.Handicapped {
		t.Errorf("auto gave %+v and the error %v", d, err)
	}
}

func TestAGPUIsNeverPassedOverInSilence(t *testing.T) {
	dir := pretendGPU(t)
	wantNoCUDA(t, "slm doctor --install", true)
	t.Setenv(PluginSetting, filepath.Join(dir, "absent.so"))
	wantNoCUDA(t, "is not a file", true)
	t.Setenv(PluginSetting, write(t, filepath.Join(dir, "cuda.so"), "not a library"))
	wantNoCUDA(t, "did not start", true)
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	wantNoCUDA(t, "CUDA_VISIBLE_DEVICES", false)
}

func TestJAXsPluginIsFound(t *testing.T) {
	dir := pretendGPU(t)
	write(t, filepath.Join(dir, "python3"), "#!/bin/sh\necho\necho /nowhere\necho "+dir+"\n")
	write(t, filepath.Join(dir, "jax_plugins", "xla_cuda12", "xla_cuda_plugin.so"), "")
	want := write(t, filepath.Join(dir, "jax_plugins", "xla_cuda13", "xla_cuda_plugin.so"), "")
	if got, err := FindPlugin(); got != want {
		t.Errorf("found %q with the error %v", got, err)
	}
}

func TestPanicsBecomeErrors(t *testing.T) {
	err := Try(func() error {
		panic(errors.New("PJRT error (code=8): Out of memory while trying to allocate 9GiB.\nBuffers: …"))
	})
	if !errors.Is(err, ErrOutOfMemory) || !strings.HasSuffix(err.Error(), "9GiB.)") {
		t.Errorf("got %v", err)
	}
	if err := Try(func() error { panic("text") }); err == nil || err.Error() != "text" {
		t.Errorf("got %v", err)
	}
}
