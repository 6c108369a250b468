package slm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/slmlab/slmlab/datasets"
	"github.com/slmlab/slmlab/datasets/tokenizer"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
	"github.com/slmlab/slmlab/slm/internal/runfolder"
	"github.com/slmlab/slmlab/slm/internal/tensor"
	"github.com/slmlab/slmlab/slm/internal/trainer"
)

// Errors of Train that a program may want to tell apart, with errors.Is.
var (
	// ErrOtherSettings says that Config.Out holds a run with other settings, data or tokenizer.
	ErrOtherSettings = trainer.ErrOtherSettings
	// ErrDiverged says that the loss or the gradient stopped being finite.
	ErrDiverged = trainer.ErrDiverged
	// ErrOutOfMemory says that the device's memory ran out.
	ErrOutOfMemory = device.ErrOutOfMemory
)

// Result is a finished run.
type Result struct {
	Model   *Model    `json:"-"`
	History []Metrics `json:"-"` // every step, those of earlier calls included

	Steps          int     `json:"steps"`
	ValidationLoss float64 `json:"validation_loss"`
	Seconds        float64 `json:"train_s"`  // in all the steps; not preparing, compiling or validating
	GrowthSeconds  float64 `json:"growth_s"` // that this call stood still at growth steps, compiling included
	PeakGiB        float64 `json:"peak_gib"` // the most device memory in use during its last steps; on the CPU, the process's resident memory
	Skipped        int     `json:"skipped"`  // steps whose loss or gradient was not finite
	Resumed        int     `json:"resumed"`  // the step from which this call went on; Steps if it had nothing to do
	Sample         string  `json:"sample,omitempty"`
}

// Train runs c to its end. With an Out folder it goes on from the last checkpoint
// there, and when ctx ends it saves and returns an error that wraps ctx's.
func Train(ctx context.Context, c Config) (*Result, error) {
	return device.TryValue(func() (*Result, error) { return train(ctx, c) })
}

func train(ctx context.Context, c Config) (_ *Result, err error) {
	c.Progress = orQuiet(c.Progress)
	job, corpus, err := c.prepare(ctx)
	if err != nil {
		return nil, err
	}
	defer corpus.Close()
	if job.Given, err = c.givenWeights(ctx, job); err != nil {
		return nil, err
	}
	if job.Inputs, err = c.fingerprints(job, corpus); err != nil {
		return nil, err
	}
	if c.Out != "" {
		if job.Folder, err = runfolder.Open(c.Out); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, job.Folder.Close()) }()
	}

	options := Options{Device: job.Device.Kind, Progress: Quiet{}}
	job.Show = func(step int, m modelfile.Model) { c.sample(ctx, step, newModel(m, options), corpus) }
	ended, err := trainer.Run(ctx, job)
	if err != nil {
		return nil, advised(err, job)
	}
	result := &Result{
		Model: newModel(ended.Model, options), History: ended.History, Steps: ended.Step, ValidationLoss: *ended.ValidationLoss,
		Seconds: ended.Seconds, GrowthSeconds: ended.GrowthSeconds, PeakGiB: float64(ended.PeakBytes) / device.GiB,
		Skipped: ended.Skipped, Resumed: ended.Resumed,
	}
	if ended.Resumed < ended.Step && !c.noSample {
		result.Sample = c.sample(ctx, ended.Step, result.Model, corpus)
	}
	c.noteOverfitting(result)
	return result, nil
}

// prepare makes c a job with its data and device. Mistakes in the settings come up before any slow part.
func (c *Config) prepare(ctx context.Context) (*trainer.Job, *datasets.Corpus, error) {
	job, err := c.placedJob(ctx)
	if err != nil {
		return nil, nil, err
	}
	corpus, err := c.openData(ctx, job)
	return job, corpus, err
}

// placedJob makes c a job with its tokenizer and device.
func (c *Config) placedJob(ctx context.Context) (*trainer.Job, error) {
	tok, err := c.resolveModel(ctx)
	if err != nil {
		return nil, err
	}
	job, err := c.job()
	if err != nil {
		return nil, err
	}
	job.Tokenizer = tok
	_, err = c.place(job)
	return job, err
}

// resolveModel loads the model to fine-tune, if any, and returns the tokenizer, to which it fits c.Model.
func (c *Config) resolveModel(ctx context.Context) (tok *tokenizer.Tokenizer, err error) {
	if c.From != "" && c.FromModel == nil {
		var own []arch.Model
		if c.Model != nil {
			own = append(own, c.Model)
		}
		if c.FromModel, err = Load(c.From, Options{Architectures: own}); err != nil {
			return nil, err
		}
	}
	if c.Tokenizer != "" {
		if tok, err = tokenizer.Load(ctx, c.Tokenizer); err != nil {
			return nil, err
		}
	}
	if from := c.FromModel; from != nil {
		if tok != nil && tok.Fingerprint() != from.Tokenizer().Fingerprint() {
			return nil, fmt.Errorf("the model to fine-tune has another tokenizer than %s; leave --tokenizer out to use its own", c.Tokenizer)
		}
		if tok = from.Tokenizer(); c.Model == nil {
			c.Model = from.Config()
		}
	}
	if c.Model == nil {
		return nil, nil // job says so
	}
	if tok == nil {
		if tok, err = datasets.DefaultTokenizer(c.Data); tok == nil && err == nil {
			tok, err = tokenizer.Load(ctx, cmp.Or(map[int]string{gpt2Vocab: "gpt2", gpt216kVocab: "gpt2-16k"}[c.Model.Dimensions().Vocab], "bytes"))
		}
		if err != nil {
			return nil, err
		}
	}
	c.Model, err = arch.With(c.Model, map[string]any{"vocab": tok.Size()})
	return tok, err
}

// openData gives the job its rows.
func (c Config) openData(ctx context.Context, job *trainer.Job) (*datasets.Corpus, error) {
	length := job.Model.Dimensions().Context
	if len(c.Data) == 0 {
		c.Data = []string{datasets.Opticks}
		c.Progress.Note("data: Newton's Opticks, which is built in; --data names your own")
	}
	corpus, err := datasets.Open(ctx, datasets.Options{
		Sources: c.Data, Validation: c.Validation, Tokenizer: job.Tokenizer, Field: c.Field, MaxTokens: c.MaxTokens, MaxFiles: c.MaxFiles,
		MinValidation: length + 1, Progress: c.Progress,
	})
	if err != nil {
		return nil, err
	}
	rows, validation := corpus.Train.Rows(length), corpus.Validation.Rows(length)
	if err := rows.Need(job.Rows); err != nil {
		return nil, errors.Join(fmt.Errorf("training data: %w", err), corpus.Close())
	} else if err := validation.Need(1); err != nil {
		return nil, errors.Join(fmt.Errorf("validation data: %w", err), corpus.Close())
	}
	c.describeData(job, corpus)
	job.Train, job.Validation = rows.Shuffled(c.Seed), validation
	return corpus, nil
}

// givenWeights returns those of the first weights that are not drawn at random.
func (c Config) givenWeights(ctx context.Context, job *trainer.Job) (tensor.Set, error) {
	if c.FromModel != nil {
		first, err := job.FirstModel()
		if err != nil {
			return nil, err
		}
		if c.Embeddings != "" {
			return nil, errors.New("a model to fine-tune keeps its own embedding; leave --embeddings out")
		}
		weights, err := c.FromModel.grownWeights(ctx, first, c.Seed)
		if err != nil {
			return nil, fmt.Errorf("the model to fine-tune does not fit these settings: %w", err)
		}
		return weights, nil
	}
	weights, err := arch.Weights(job.Model)
	if err != nil || strings.EqualFold(c.Embeddings, "random") {
		return nil, err
	}
	for _, w := range weights {
		if !w.Embedding || !w.Frozen && c.Embeddings == "" {
			continue
		}
		source := cmp.Or(c.Embeddings, "gpt2")
		table, width, err := datasets.Embeddings(ctx, source, job.Tokenizer, c.Progress)
		if err == nil && width != w.Shape[1] {
			err = fmt.Errorf("the embeddings %s have width %d, and the model has %d", source, width, w.Shape[1])
		}
		if err != nil {
			return nil, fmt.Errorf("%w; --no-frozen-embedding learns the table instead, and --embeddings random freezes a random one", err)
		}
		return tensor.Set{w.Name: tensor.Of(table, w.Shape...)}, nil
	}
	return nil, nil
}

// fingerprints describes all that a run reads, so that it never goes on with something else.
func (c Config) fingerprints(job *trainer.Job, corpus *datasets.Corpus) (map[string]any, error) {
	short := func(fingerprint string) string { return fingerprint[:min(len(fingerprint), 16)] }
	tokens := func(s *datasets.Stream) string { return fmt.Sprintf("%d tokens, %s", s.Len(), short(s.Fingerprint())) }
	settings, err := arch.Settings(job.Model)
	inputs := map[string]any{
		"architecture": job.Model.Architecture(), "model": settings, "dtype": strings.ToLower(cmp.Or(c.DType, "auto")),
		"tokenizer": short(job.Tokenizer.Fingerprint()), "data": tokens(corpus.Train), "validation": tokens(corpus.Validation),
	}
	if job.Given != nil {
		inputs["first_weights"] = tensor.Checksum(job.Given)
	}
	return inputs, err
}
