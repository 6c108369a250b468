package slm_test

import (
	"context"
	"fmt"
	"log"

	"github.com/slmlab/slmlab/slm"
)

// With no Data, a run trains on Newton's Opticks; with no Out, it saves nothing.
func ExampleTrain() {
	config, err := slm.Preset("neon213-tiny")
	if err != nil {
		log.Fatal(err)
	}
	config.Steps, config.Batch, config.Device = 30, 2, "cpu"
	result, err := slm.Train(context.Background(), config)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("from %.0f nats a byte to about %.0f\n", *result.History[0].Loss, result.ValidationLoss)
	// Output: from 6 nats a byte to about 3
}
