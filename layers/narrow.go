package layers

import (
	"fmt"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"
)

// Narrow is a matrix [out, in] kept in fewer bits, for running a trained model.
// Making one token is bound by reading the weights, so fewer bits are faster.
type Narrow struct {
	// Values are bfloat16, or int8 with Scales.
	Values *Node
	// Scales [out, blocks] are the float32 factors of equal stretches of each row of int8 values.
	Scales *Node
}

// Matrix returns n as a float32 node that any operator can use. Linear and
// Embed recognise that node and read the narrow values instead; Linear then
// rounds its input to as few bits. It has no gradient.
func (n Narrow) Matrix() *Node {
	matrix := StopGradient(n.widened())
	n.Values.WithAlias(narrowAlias(matrix, "values"))
	if n.Scales != nil {
		n.Scales.WithAlias(narrowAlias(matrix, "scales"))
	}
	return matrix
}

func narrowAlias(matrix *Node, part string) string {
	return fmt.Sprint("/narrow/", matrix.Id(), "/", part)
}

// narrowOf returns the Narrow whose Matrix this is, if there is one.
func narrowOf(matrix *Node) (n Narrow, ok bool) {
	g := matrix.Graph()
	n = Narrow{g.GetNodeByAlias(narrowAlias(matrix, "values")), g.GetNodeByAlias(narrowAlias(matrix, "scales"))}
	return n, n.Values != nil
}

func (n Narrow) widened() *Node {
	values := ConvertDType(n.Values, dtypes.Float32)
	if n.Scales == nil {
		return values
	}
	return MergeHeads(Mul(SplitHeads(values, dim(n.Scales, -1)), InsertAxes(n.Scales, -1)))
}

// rows returns the rows at indices [..., 1], in float32.
func (n Narrow) rows(indices *Node) *Node {
	picked := Narrow{Values: Gather(n.Values, indices)}
	if n.Scales != nil {
		picked.Scales = Gather(n.Scales, indices)
	}
	return picked.widened()
}

// linear is Linear with n as its weight.
func (n Narrow) linear(x *Node) *Node {
	rows := flat(x)
	var y *Node
	switch {
	case n.Scales != nil:
		y = nn.QuantizedDense(wide(rows), n.Values, nil, QuantizedDenseConfig{
			WeightQuantization: &Quantization{Scheme: compute.QuantLinear, Scale: n.Scales, BlockAxis: 1, BlockSize: dim(n.Values, 1) / dim(n.Scales, 1)},
			WeightLayout:       compute.DenseLayoutOutputsInput,
			QuantizedMatmul:    true,
		})
	case dim(rows, 0) == 1 && !interpreted(x):
		// XLA fuses a sum with what comes before and after it, and cannot fuse a call to cuBLAS.
		y = ReduceSum(Mul(wide(n.Values), wide(rows)), 1)
	default:
		y = product(ConvertDType(rows, n.Values.DType()), 1, n.Values, 1, x.DType())
	}
	return Reshape(ConvertDType(y, x.DType()), withLast(x, dim(n.Values, 0))...)
}
