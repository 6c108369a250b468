package jupyter

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
)

// The tools that gonb calls. gonb itself is pinned as a tool of go.mod, since cells link its client.
const (
	gonbPackage = "github.com/janpfeifer/gonb"
	goimports   = "golang.org/x/tools/cmd/goimports@v0.54.0"
	gopls       = "golang.org/x/tools/gopls@v0.25.0"
)

// findToolchain has the go command fetch the version that go.mod names. Cells then call that one directly.
func (s *Session) findToolchain(ctx context.Context) error {
	module, err := s.readModule()
	if err != nil {
		return err
	}
	s.version = "go" + module.Go.Version
	if _, err := exec.LookPath("go"); err != nil {
		return fmt.Errorf("notebooks and scripts are compiled, and need Go 1.21 or newer on PATH: install it from https://go.dev/dl (%w)", err)
	}
	var output strings.Builder
	cmd := command(ctx, []string{"GOTOOLCHAIN=" + s.version, "GOWORK=off"}, "go", "env", "-json", "GOROOT", "GOFLAGS")
	cmd.Dir, cmd.Stdout = s.library, &output
	if err := quietly(ctx, cmd); err != nil {
		return fmt.Errorf("finding %s: %w", s.version, err)
	}
	var settings struct{ GOROOT, GOFLAGS string }
	if err := json.Unmarshal([]byte(output.String()), &settings); err != nil {
		return err
	}
	s.goRoot = settings.GOROOT
	for flag := range strings.FieldsSeq(settings.GOFLAGS) {
		switch name, value, _ := strings.Cut(strings.TrimLeft(flag, "-"), "="); name {
		case "tags":
			s.tags = append(s.tags, value)
		case "mod": // A workspace allows only the default.
		default:
			s.goFlags = append(s.goFlags, flag)
		}
	}
	return nil
}

func (s *Session) readModule() (*modfile.File, error) {
	path := filepath.Join(s.library, "go.mod")
	contents, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return modfile.ParseLax(path, contents, nil)
}

// goEnvironment is how cells and scripts are built. Linking is most of a cell's time, and much of that would go
// to reading debugging data, writing symbols, and the C parts of packages net and os/user.
func (s *Session) goEnvironment(tags ...string) []string {
	tags = slices.Concat([]string{"netgo", "osusergo"}, s.tags, tags)
	flags := slices.Concat([]string{"-ldflags=-s", "-gcflags=all=-dwarf=false", "-buildvcs=false"}, s.goFlags, []string{"-tags=" + strings.Join(tags, ",")})
	return []string{"GOTOOLCHAIN=" + s.version, "GOEXPERIMENT=simd", "GOFLAGS=" + strings.Join(flags, " "), "GOWORK=", "GOOS=", "GOARCH="}
}

func (s *Session) goProgram() string { return program(filepath.Join(s.goRoot, "bin"), "go") }

// goCommand runs the go command in a folder, with more environment on top of [Session.goEnvironment].
func (s *Session) goCommand(ctx context.Context, folder string, environment []string, args ...string) error {
	cmd := command(ctx, append(s.goEnvironment(), environment...), s.goProgram(), args...)
	cmd.Dir = folder
	return quietly(ctx, cmd)
}

// installTool builds a package@version, and returns the program.
func (s *Session) installTool(ctx context.Context, tool string) (string, error) {
	name, version, _ := strings.Cut(path.Base(tool), "@")
	folder, err := s.install(ctx, name+"-"+version+"-"+s.version, "Building "+name+" "+version, func(folder string) error {
		return s.goCommand(ctx, folder, []string{"GOBIN=" + folder, "GOWORK=off"}, "install", tool)
	})
	return program(folder, name), err
}

// installKernel fetches the library's dependencies, for use offline, and builds gonb among them.
func (s *Session) installKernel(ctx context.Context) (string, error) {
	module, err := os.ReadFile(filepath.Join(s.library, "go.mod"))
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("gonb-%.6x", sha256.Sum256(module))
	folder, err := s.install(ctx, name, "Building gonb, the Go kernel", func(folder string) error {
		if err := s.goCommand(ctx, s.library, []string{"GOWORK=off"}, "mod", "download"); err != nil {
			return err
		}
		return s.goCommand(ctx, s.library, []string{"GOWORK=off"}, "build", "-o", program(folder, "gonb"), gonbPackage)
	})
	return program(folder, "gonb"), err
}

// newWorkspace makes a module in the scratch folder that sees the library, as gonb does for each notebook.
func (s *Session) newWorkspace() (string, error) {
	folder, err := os.MkdirTemp(s.scratch, "module-")
	if err != nil {
		return "", err
	}
	version, library := strings.TrimPrefix(s.version, "go"), modfile.AutoQuote(s.library)
	for name, contents := range map[string]string{
		"go.mod":  fmt.Sprintf("module script\n\ngo %s\n", version),
		"go.work": fmt.Sprintf("go %s\n\nuse .\nuse %s\n", version, library),
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(contents), 0o644); err != nil {
			return "", err
		}
	}
	return folder, nil
}
