package xlaplugin

import (
	"fmt"
	"regexp"
	"strings"
)

const aliasPrefix = "becomes_result_"

// Alias is the name for an input whose memory is to hold the program's result at the given place.
// XLA has to know that when it compiles, and a name is all that go-xla lets an input carry.
func Alias(result int) string { return fmt.Sprint(aliasPrefix, result) }

// IsAlias reports whether an input's name is from Alias.
func IsAlias(name string) bool { return strings.HasPrefix(name, aliasPrefix) }

// An input's declaration, without and with attributes of its own.
var (
	bareAlias = regexp.MustCompile(`(%` + aliasPrefix + `(\d+): tensor<[^>]*>)([,)])`)
	richAlias = regexp.MustCompile(`(%` + aliasPrefix + `(\d+): tensor<[^>]*>) \{`)
)

// withAliases gives each such input of a program in StableHLO the attribute by which JAX says the same.
func withAliases(code []byte) []byte {
	const marked = "$1 { tf.aliasing_output = $2 : i32"
	return bareAlias.ReplaceAll(richAlias.ReplaceAll(code, []byte(marked+",")), []byte(marked+" }$3"))
}
