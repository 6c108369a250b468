package device

import (
	"fmt"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
)

// Repeat applies body to state count (an int32 scalar) times, as one loop on
// the device. A call to a GPU leaves it idle for milliseconds, so many steps go into one.
func Repeat(count *Node, state []*Node, body func(i *Node, state []*Node) []*Node) []*Node {
	g := count.Graph()
	initial := append([]*Node{ScalarZero(g, dtypes.Int32)}, state...)
	closure := func(f func(i *Node, state []*Node) []*Node) *Function {
		return NewClosure(g, func(g *Graph) []*Node {
			prefix, carried := g.UniqueName("loop"), make([]*Node, len(initial))
			for i, node := range initial {
				carried[i] = Parameter(g, fmt.Sprint(prefix, "_", i), node.Shape())
			}
			return f(carried[0], carried[1:])
		})
	}
	more := closure(func(i *Node, _ []*Node) []*Node { return []*Node{LessThan(i, count)} })
	next := closure(func(i *Node, state []*Node) []*Node { return append([]*Node{OnePlus(i)}, body(i, state)...) })
	return While(more, next, initial...)[1:]
}

// Row returns x[i] for an int32 scalar i. It gathers because the Go backend has no DynamicSlice.
func Row(x, i *Node) *Node { return Gather(x, Reshape(i, 1)) }
