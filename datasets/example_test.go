package datasets_test

import (
	"context"
	"fmt"
	"log"

	"github.com/slmlab/slmlab/datasets"
	"github.com/slmlab/slmlab/datasets/tokenizer"
)

func ExampleOpen() {
	ctx := context.Background()
	t, err := tokenizer.Load(ctx, "bytes")
	if err != nil {
		log.Fatal(err)
	}
	corpus, err := datasets.Open(ctx, datasets.Options{Sources: []string{datasets.Opticks}, Tokenizer: t})
	if err != nil {
		log.Fatal(err)
	}
	defer corpus.Close()

	rows := corpus.Train.Rows(32) // add Shuffled(seed) to train
	tokens := make([]int32, 33)
	rows.Read(100, tokens, nil)
	fmt.Printf("%d rows; row 100 is %q\n", rows.Len(), t.Decode(tokens))
	// Output: 16838 rows; row 100 is "ing to propose it by way of a Que"
}
