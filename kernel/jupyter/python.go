package jupyter

import (
	"bufio"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

var (
	//go:embed driver.py
	driver []byte
	//go:embed requirements.txt
	requirements string
)

// python returns an interpreter that has JupyterLab: the user's, or that of the private environment.
func (s *Session) python(ctx context.Context) (string, error) {
	if s.config.Python != "" {
		python, err := exec.LookPath(s.config.Python)
		if err != nil {
			return "", err
		}
		if err := command(ctx, nil, python, "-c", "import jupyterlab").Run(); err != nil {
			return "", fmt.Errorf("%[1]s has no JupyterLab: run `%[1]s -m pip install jupyterlab plotly`, or name no interpreter to get a private one", python)
		}
		return filepath.Abs(python)
	}
	scripts, system := "bin", "python3"
	if runtime.GOOS == "windows" {
		scripts, system = "Scripts", "python"
	}
	name := fmt.Sprintf("python-%.6x", sha256.Sum256([]byte(requirements)))
	folder, err := s.install(ctx, name, "Installing JupyterLab into a private environment", func(folder string) error {
		const need = "JupyterLab needs Python 3.11 or newer as %s, with its venv module (python3-venv on Debian and Ubuntu): %w"
		const create = "import sys, venv\nif sys.version_info < (3, 11): sys.exit('this is Python ' + sys.version)\nvenv.main(sys.argv[1:])"
		if err := quietly(ctx, command(ctx, nil, system, "-c", create, folder)); err != nil {
			return fmt.Errorf(need, system, err)
		}
		args := append([]string{"-I", "-m", "pip", "install", "--disable-pip-version-check"}, strings.Fields(requirements)...)
		if err := quietly(ctx, command(ctx, nil, program(filepath.Join(folder, scripts), "python"), args...)); err != nil {
			return fmt.Errorf("installing JupyterLab, which needs the network once: %w", err)
		}
		return nil
	})
	return program(filepath.Join(folder, scripts), "python"), err
}

// drive runs a command of driver.py in a folder, and passes on each line that it prints.
func (s *Session) drive(ctx context.Context, folder string, report func(line string), args ...string) error {
	python, err := s.python(ctx)
	if err != nil {
		return err
	}
	script := filepath.Join(s.scratch, "driver.py")
	if err := os.WriteFile(script, driver, 0o644); err != nil {
		return err
	}
	// The log is a file: a kernel would die of a closed pipe before it could clean up.
	log, err := os.CreateTemp(s.scratch, "log-")
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := command(ctx, s.jupyterEnvironment(), python, append([]string{script}, args...)...)
	cmd.Dir, cmd.Stderr = folder, log
	detach(cmd)
	// The driver stops when its input ends, which also happens if this process is killed.
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	cmd.Cancel = lifeline.Close
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	var explained error
	lines := bufio.NewReader(output)
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			break
		}
		line = strings.TrimRight(line, "\r\n")
		if reason, found := strings.CutPrefix(line, "error: "); found {
			explained = errors.New(reason)
		} else {
			report(line)
		}
	}
	switch err := cmd.Wait(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil || explained != nil:
		return explained
	default:
		text, _ := os.ReadFile(log.Name())
		return fmt.Errorf("jupyter stopped (%w):\n%s", err, lastLines(string(text)))
	}
}

func (s *Session) jupyterEnvironment() []string {
	environment := []string{"PYTHONUTF8=1"}
	for _, name := range []string{"JUPYTER_PATH", "JUPYTER_CONFIG_PATH"} {
		path := append([]string{s.scratch}, filepath.SplitList(os.Getenv(name))...)
		environment = append(environment, name+"="+strings.Join(path, string(os.PathListSeparator)))
	}
	if s.config.Python == "" {
		// The user's settings may name extensions that the private environment lacks.
		environment = append(environment, "JUPYTER_CONFIG_DIR="+filepath.Join(s.home, "settings"))
	}
	return environment
}
