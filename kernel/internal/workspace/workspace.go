// Package workspace fetches what a cell or a script imports from beyond the library and its dependencies.
package workspace

import (
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/modfile"
)

// Missing returns the imports of a Go file that neither the standard library nor the modules in the given
// folders, with their requirements, provide. It needs no network, unlike asking `go get`.
func Missing(file string, moduleFolders ...string) ([]string, error) {
	var modules []string
	for _, folder := range moduleFolders {
		path := filepath.Join(folder, "go.mod")
		contents, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		module, err := modfile.ParseLax(path, contents, nil)
		if err != nil {
			return nil, err
		}
		modules = append(modules, modfile.ModulePath(contents))
		for _, requirement := range module.Require {
			modules = append(modules, requirement.Mod.Path)
		}
	}
	source, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
	if err != nil {
		return nil, err
	}
	var missing []string
	for _, spec := range source.Imports {
		path, _ := strconv.Unquote(spec.Path.Value) // The parser has checked it.
		host, _, _ := strings.Cut(path, "/")
		provides := func(module string) bool { return strings.HasPrefix(path+"/", module+"/") }
		if strings.Contains(host, ".") && !slices.ContainsFunc(modules, provides) {
			missing = append(missing, path)
		}
	}
	return missing, nil
}
