package layers_test

import (
	"fmt"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/core/tensors"
	"github.com/gomlx/gomlx/ml/model"
	"github.com/gomlx/gomlx/ml/train"
	"github.com/gomlx/gomlx/ml/train/loss"
	"github.com/gomlx/gomlx/ml/train/optimizer"

	"github.com/slmlab/slmlab/layers"
)

// These layers in a stock GoMLX model, with GoMLX's own variables, loss and
// trainer. What follows a 0 depends on the token before, so it takes the convolution.
func Example_withGoMLX() {
	const vocab, width, hidden = 4, 8, 16
	logits := func(scope *model.Scope, _ any, inputs []*Node) []*Node {
		weight := func(name string, seed uint64, shape ...int) *Node {
			return scope.VariableWithValue(name, uniform(seed, -0.5, 0.5, shape...)).NodeValue(inputs[0])
		}
		table := weight("table", 1, vocab, width)
		x := layers.RMSNorm(layers.Embed(table, inputs[0], dtypes.Float32), nil)
		context := layers.CausalConv(x, weight("taps", 2, width, 3), nil)
		y, _ := layers.HydraMLP(x, context, weight("gate", 3, hidden, width), weight("up", 4, hidden, width), weight("down", 5, width, hidden))
		return []*Node{layers.Linear(Add(x, y), table)}
	}
	trainer := train.NewTrainer(backend, model.NewStore(), logits,
		loss.SparseCategoricalCrossEntropyLogits, optimizer.Adam().LearningRate(0.02).Done(), nil, nil)

	for step := range 201 {
		metrics, err := trainer.TrainStep(train.Batch{
			Inputs: []*tensors.Tensor{tensors.FromValue([][]int32{{1, 0, 2, 0, 3, 0}})},
			Labels: []*tensors.Tensor{tensors.FromFlatDataAndDimensions([]int32{0, 2, 0, 3, 0, 1}, 1, 6, 1)},
		})
		if err != nil {
			panic(err)
		}
		if step%200 == 0 {
			fmt.Printf("step %d: loss below 0.01: %t\n", step, tensors.ToScalar[float32](metrics[0]) < 0.01)
		}
	}
	// Output:
	// step 0: loss below 0.01: false
	// step 200: loss below 0.01: true
}
