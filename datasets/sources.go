package datasets

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/slmlab/slmlab/datasets/internal/hub"
	"github.com/slmlab/slmlab/datasets/opticks"
)

// RunMarker is a file that every run folder has. A search for text passes such folders over.
const RunMarker = ".slm-lock"

const stdinName = "-"

type format int

const (
	unknownFormat format = iota // text, unless it starts like JSON Lines
	plainText
	jsonLines
	parquetFile
	tokenFile
	preparedFolder
)

var formats = map[string]format{
	".txt": plainText, ".text": plainText, ".md": plainText, ".markdown": plainText,
	".jsonl": jsonLines, ".ndjson": jsonLines, ".json": jsonLines,
	".parquet": parquetFile,
	".bin":     tokenFile,
}

func formatOf(name string) format {
	name = strings.ToLower(name)
	for _, compression := range []string{".gz", ".zst", ".zstd"} {
		name = strings.TrimSuffix(name, compression)
	}
	return formats[path.Ext(name)]
}

type origin int

const (
	onDisk origin = iota
	onHub
	builtIn
	piped // can be read only once
)

// input is one file, or one prepared folder.
type input struct {
	name   string // on disk, its path
	format format
	origin origin
	size   int64
	remote hub.File
}

// label is what errors call in.
func (in input) label() string {
	if in.name == stdinName {
		return "standard input"
	}
	return in.name
}

// findInputs expands o.Sources, up to o.MaxFiles.
func findInputs(ctx context.Context, o Options) (inputs []input, err error) {
	if len(o.Sources) == 0 {
		return nil, errors.New("no data: name a file, a folder, a glob or an hf:// data set")
	}
	if o.MaxTokens < 0 || o.MaxFiles < 0 {
		return nil, fmt.Errorf("the limits are %d tokens and %d files: each must be positive, or 0 for none", o.MaxTokens, o.MaxFiles)
	}
	for _, source := range o.Sources {
		var found []input
		switch {
		case source == Opticks:
			found = []input{{name: Opticks, format: plainText, origin: builtIn, size: int64(len(opticks.Text))}}
		case source == stdinName:
			found = []input{{name: stdinName, origin: piped}}
		case strings.HasPrefix(source, hub.Scheme):
			found, err = findOnHub(ctx, source)
		default:
			found, err = findOnDisk(source, o.skip)
		}
		if err != nil {
			return nil, err
		}
		if inputs = append(inputs, found...); o.MaxFiles > 0 && len(inputs) >= o.MaxFiles {
			return inputs[:o.MaxFiles], nil
		}
	}
	return inputs, nil
}

func isGlob(name string) bool { return strings.ContainsAny(name, "*?[{") }

func isHidden(name string) bool { return strings.HasPrefix(name, ".") }

func findOnDisk(source string, skip func(name string)) (inputs []input, err error) {
	paths := []string{source}
	if _, err := os.Stat(source); err != nil && isGlob(source) {
		if paths, err = doublestar.FilepathGlob(source, doublestar.WithNoHidden(), doublestar.WithFailOnIOErrors()); err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		if len(paths) == 0 {
			return nil, fmt.Errorf("no file matches %s", source)
		}
	}
	for _, name := range paths {
		info, err := os.Stat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("%s: %w; data is a file, a folder, a glob, an hf://datasets/OWNER/NAME path or %s", name, fs.ErrNotExist, Opticks)
		case err != nil:
			return nil, err
		case !info.IsDir():
			inputs = append(inputs, fileInput(name, info))
		case isPrepared(name):
			inputs = append(inputs, input{name: name, format: preparedFolder})
		default:
			files, err := walk(name, []fs.FileInfo{info})
			for _, file := range files {
				if skip != nil && file.format == unknownFormat {
					skip(file.name)
				}
			}
			if err == nil {
				files, err = dataAmong(files, name)
			}
			if err != nil {
				return nil, err
			}
			inputs = append(inputs, files...)
		}
	}
	slices.SortFunc(inputs, func(a, b input) int { return strings.Compare(filepath.ToSlash(a.name), filepath.ToSlash(b.name)) })
	return slices.CompactFunc(inputs, func(a, b input) bool { return a.name == b.name }), nil // ** matches a folder and its files
}

func fileInput(name string, info fs.FileInfo) input {
	if !info.Mode().IsRegular() {
		return input{name: name, format: formatOf(name), origin: piped}
	}
	return input{name: name, format: formatOf(name), size: info.Size()}
}

// walk returns the files beneath folder. Unlike filepath.WalkDir it follows links, so it must know its ancestors.
// It skips what is hidden, and prepared folders and training runs, which often sit beside the text that they were made from.
func walk(folder string, ancestors []fs.FileInfo) (files []input, err error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name := filepath.Join(folder, entry.Name())
		if isHidden(entry.Name()) {
			continue
		}
		switch info, err := os.Stat(name); {
		case err != nil:
			if formatOf(name) != unknownFormat {
				return nil, err
			}
		case info.Mode().IsRegular():
			files = append(files, fileInput(name, info))
		case info.IsDir() && !isPrepared(name) && !IsRun(name) && !slices.ContainsFunc(ancestors, func(a fs.FileInfo) bool { return os.SameFile(a, info) }):
			beneath, err := walk(name, append(ancestors, info))
			if err != nil {
				return nil, err
			}
			files = append(files, beneath...)
		}
	}
	return files, nil
}

// IsRun reports whether a folder is a training run's, by the lock file that each has.
func IsRun(folder string) bool { return holds(folder, RunMarker) }

func holds(folder, name string) bool {
	_, err := os.Stat(filepath.Join(folder, name))
	return err == nil
}

// dataAmong picks the data from the files of a folder. Beside other data a bare .json is metadata, and beside records a README
// or LICENSE describes them.
func dataAmong(files []input, folder string) ([]input, error) {
	dropIfOthers := func(drop, keep func(input) bool) {
		if slices.ContainsFunc(files, keep) {
			files = slices.DeleteFunc(files, drop)
		}
	}
	base := func(in input) string { return strings.ToLower(filepath.Base(in.name)) }
	isBareJSON := func(in input) bool { return path.Ext(base(in)) == ".json" }
	isCard := func(in input) bool {
		return in.format == plainText && (strings.HasPrefix(base(in), "readme.") || strings.HasPrefix(base(in), "license."))
	}
	isTokens := func(in input) bool { return in.format == tokenFile }

	files = slices.DeleteFunc(files, func(in input) bool { return in.format == unknownFormat })
	dropIfOthers(isBareJSON, func(in input) bool { return !isBareJSON(in) && !isCard(in) })
	dropIfOthers(isCard, func(in input) bool { return in.format != plainText })
	if len(files) == 0 {
		return nil, fmt.Errorf("%s has no .txt, .md, .jsonl, .parquet or .bin file: name other files one by one, or with a glob", folder)
	}
	tokens, text := slices.IndexFunc(files, isTokens), slices.IndexFunc(files, func(in input) bool { return !isTokens(in) })
	if tokens >= 0 && text >= 0 {
		return nil, fmt.Errorf("%s has both token files (%s) and text (%s): name the files that you mean", folder, files[tokens].name, files[text].name)
	}
	return files, nil
}

func findOnHub(ctx context.Context, source string) (inputs []input, err error) {
	location, err := hub.Parse(source)
	if err != nil {
		return nil, err
	}
	client, err := hub.New()
	if err != nil {
		return nil, err
	}
	wanted := location.Path
	if isGlob(wanted) {
		folder, _ := doublestar.SplitPattern(wanted)
		location.Path = strings.TrimPrefix(path.Clean("/"+folder), "/")
	}
	files, err := client.List(ctx, location)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		in := input{name: file.String(), format: formatOf(file.Path), origin: onHub, size: file.Size, remote: file}
		if file.Path == wanted {
			return []input{in}, nil
		}
		matches, _ := doublestar.Match(wanted, file.Path) // a malformed pattern matches nothing
		if (matches || !isGlob(wanted)) && !slices.ContainsFunc(strings.Split(file.Path, "/"), isHidden) {
			inputs = append(inputs, in)
		}
	}
	if !isGlob(wanted) {
		return dataAmong(inputs, source)
	}
	if len(inputs) == 0 {
		return nil, fmt.Errorf("no file matches %s", source)
	}
	return inputs, nil
}
