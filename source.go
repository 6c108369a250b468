// Package slmlab holds the module's own source, from which an installed slm unpacks a library for notebook cells
// and scripts to import. The library itself is package slm.
package slmlab

import "embed"

// An embed pattern cannot exclude, so these leave tests out by how names end: not in "t", or in a "t" that
// follows no "s". Each pattern must match a file. The first part selects datasets, kernel, layers and slm.
// A test names any file that they miss.

// Source is the module without its tests and their data, with the notebooks.
//
//go:embed go.mod go.sum LICENSE source.go
//go:embed [dkls][ael]*/*[^t].go [dkls][ael]*/*[^s]t.go
//go:embed [dkls][ael]*/*/*[^t].go [dkls][ael]*/*/*[^s]t.go
//go:embed [dkls][ael]*/*/*/*[^t].go [dkls][ael]*/*/*/*[^s]t.go
//go:embed datasets/internal/hub/list.go datasets/opticks/opticks.txt
//go:embed kernel/jupyter/driver.py kernel/jupyter/requirements.txt kernel/page/*.gz kernel/page/LICENSE.* kernel/page/page.html
//go:embed slm/experiments/*.json slm/trained/README.md slm/trained/*-mini
//go:embed notebooks/*.md notebooks/*.ipynb notebooks/sweep.go
var Source embed.FS
