package jupyter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/slmlab/slmlab/slm/atomicfile"
)

// SetUp installs everything, after which no method needs the network.
func (s *Session) SetUp(ctx context.Context) error {
	if _, err := s.python(ctx); err != nil {
		return err
	}
	return s.prepareKernel(ctx, true)
}

// LabOptions says what JupyterLab opens, and where.
type LabOptions struct {
	// Path is a notebook or a folder. Without one, the walkthroughs are opened: the clone's, or copies in ./notebooks.
	Path string
	// Port is the first port to try on 127.0.0.1; with zero, the system picks one.
	Port    int
	Browser bool
	// Ready receives the address, with its token, once JupyterLab listens.
	Ready func(url string)
}

// Lab serves JupyterLab until ctx ends or the user shuts it down, and then stops every kernel.
func (s *Session) Lab(ctx context.Context, options LabOptions) error {
	if options.Port < 0 || options.Port > 65535 {
		return fmt.Errorf("port %d is out of range: use 0 to 65535", options.Port)
	}
	folder, first, ours, err := s.labFolder(options.Path)
	if err != nil {
		return err
	}
	if err := s.SetUp(ctx); err != nil {
		return err
	}
	// Otherwise JupyterLab opens by asking whether it may fetch news.
	const noNews = `{"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": true}}`
	if err := atomicfile.Replace(filepath.Join(s.scratch, "labconfig", "page_config.json"), []byte(noNews)); err != nil {
		return err
	}
	args := append([]string{"lab", folder, first, strconv.Itoa(options.Port), strconv.FormatBool(options.Browser)}, ours...)
	served := false
	err = s.drive(ctx, folder, func(line string) {
		if !strings.HasPrefix(line, "http") {
			s.config.Note(line)
		} else if served = true; options.Ready != nil {
			options.Ready(line)
		}
	}, args...)
	if served && errors.Is(err, context.Canceled) {
		return nil // This is how a server is meant to end.
	}
	return err
}

// labFolder returns the folder to serve, the notebook in it to open first, and the unchanged walkthroughs in it.
func (s *Session) labFolder(path string) (folder, first string, ours []string, err error) {
	if path != "" {
		info, err := os.Stat(path)
		if err != nil {
			return "", "", nil, err
		}
		if !info.IsDir() {
			path, first = filepath.Split(path)
		}
		folder, err = filepath.Abs(path)
		return folder, first, nil, err
	}
	if folder, err = filepath.Abs(filepath.Join(enclosingClone(), walkthroughs)); err != nil {
		return "", "", nil, err
	}
	if ours, err = unpackWalkthroughs(s.config.Source, folder); err != nil {
		return "", "", nil, fmt.Errorf("unpacking the walkthroughs: %w", err)
	}
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".ipynb" {
			return folder, entry.Name(), ours, nil
		}
	}
	return folder, "", ours, err
}
