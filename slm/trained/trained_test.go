package trained_test

import (
	"context"
	"fmt"
	"io/fs"
	"log"
	"math"
	"path/filepath"
	"testing"

	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/internal/testkit"
	"github.com/slmlab/slmlab/slm/trained"
)

const english = "The river rises in the mountains of the north and flows through several small towns before it reaches the sea. " +
	"During the nineteenth century it was used to carry coal and timber, but the trade declined after the railway was opened in 1868."

func TestEachIsSmallAndKnowsEnglish(t *testing.T) {
	for _, name := range trained.Names() {
		var size int64
		testkit.Check(t, filepath.Walk(name, func(_ string, info fs.FileInfo, err error) error {
			size += info.Size()
			return err
		}))
		m := testkit.Must(trained.Load(name, slm.Options{Device: "cpu"}))
		var nats float64
		for _, logProb := range testkit.Must(m.Score(t.Context(), english, 0)).LogProbs {
			nats -= float64(logProb)
		}
		if bits := nats / math.Ln2 / float64(len(english)); size > 8e6 || bits > 1.6 {
			t.Errorf("%s has %d bytes, and needs %.2f bits a byte", name, size, bits)
		}
	}
	if _, err := trained.Load("../trained"); err == nil {
		t.Error("an unknown name loads")
	}
}

func ExampleLoad() {
	model, err := trained.Load(trained.Neon, slm.Options{Device: "cpu"})
	if err != nil {
		log.Fatal(err)
	}
	text, err := model.Complete(context.Background(), "The President of the United", slm.GenerateOptions{Tokens: 1})
	fmt.Println(text, err)
	// Output: States <nil>
}
