package datasets

import (
	"fmt"
	"strings"

	"github.com/slmlab/slmlab/datasets/internal/hub"
)

// Stamp describes sources without reading them: by their names, and the size and time of each file on disk.
// It is empty if a source is missing, or can be read only once. Unlike Stream.Fingerprint it misses a change on the hub,
// and one that keeps a file's size and time.
func Stamp(sources []string) string {
	stamp := fmt.Sprintf("%q", sources)
	for _, source := range sources {
		if source == Opticks || strings.HasPrefix(source, hub.Scheme) {
			continue
		}
		inputs, err := findOnDisk(source, nil)
		if err != nil || source == stdinName {
			return ""
		}
		var files strings.Builder
		for i, sizeAndTime := range stamps(inputs) {
			if isPiped(inputs[i]) {
				return ""
			}
			fmt.Fprintf(&files, " %q %d", inputs[i].name, sizeAndTime)
		}
		stamp += files.String()
	}
	return stamp
}
