package tokenizer_test

import (
	"context"
	"fmt"
	"log"

	"github.com/slmlab/slmlab/datasets/opticks"
	"github.com/slmlab/slmlab/datasets/tokenizer"
)

func ExampleLearner() {
	var learner tokenizer.Learner
	learner.Add([]byte(opticks.Text))
	t, err := learner.Learn(context.Background(), 1000)
	if err != nil {
		log.Fatal(err)
	}
	for _, id := range t.Encode("The Rays of Light") {
		fmt.Printf("%q\n", t.Decode([]int32{id}))
	}
	// Output:
	// "The"
	// " Rays"
	// " of"
	// " Light"
}
