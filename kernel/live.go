package kernel

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/janpfeifer/gonb/gonbui"

	"github.com/slmlab/slmlab/kernel/plot"
)

// Live shows a long job as it goes: its progress, its loss curve, notes and samples.
// Outside a notebook it prints them to standard error.
//
// Its methods only record; drawing happens a few times a second in the background, so a training loop can call
// them at every step, from any goroutine.
type Live struct {
	id, title  string
	stop, done chan struct{}
	closeOnce  sync.Once
	err        error // the first failure to draw

	mutex   sync.Mutex
	state   liveState
	changed bool
}

// liveState is what a live display shows. Its slices only grow, so a copy can be drawn without a lock.
type liveState struct {
	run      plot.Run
	status   string
	fraction float64
	notes    []string
	samples  [][]any // step and text
}

// NewLive starts a display, which stays empty until something is reported. End it with [Live.Close].
func NewLive(title string) *Live {
	l := &Live{id: gonbui.UniqueId(), title: title, stop: make(chan struct{}), done: make(chan struct{})}
	go l.drawUntilClosed()
	return l
}

func (l *Live) update(change func(*liveState)) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	change(&l.state)
	l.changed = true
}

// Advance reports progress on a task other than training. A total of zero or less means that it is unknown.
func (l *Live) Advance(task string, done, total int64) {
	l.update(func(s *liveState) {
		s.status, s.fraction = task+" "+grouped(done), 0
		if total > 0 {
			s.status, s.fraction = s.status+" of "+grouped(total), float64(done)/float64(total)
		}
	})
}

// Step adds a training step, out of steps, to the curve. A speed of zero is left out.
func (l *Live) Step(step, steps int, loss, tokensPerSecond float64) {
	l.update(func(s *liveState) {
		s.run.Steps, s.run.Loss = append(s.run.Steps, float64(step)), append(s.run.Loss, loss)
		s.status = fmt.Sprintf("step %s of %s, loss %.3f", format(step), format(steps), loss)
		if tokensPerSecond > 0 {
			s.status += fmt.Sprintf(", %s tokens/s", format(tokensPerSecond))
		}
		s.fraction = float64(step) / float64(max(1, steps))
	})
}

// Validation adds a validation loss to the curve.
func (l *Live) Validation(step int, loss float64) {
	l.update(func(s *liveState) {
		s.run.ValidationSteps, s.run.ValidationLoss = append(s.run.ValidationSteps, float64(step)), append(s.run.ValidationLoss, loss)
	})
}

// Growth marks the step at which the model grew.
func (l *Live) Growth(step int, label string) {
	l.update(func(s *liveState) { s.run.Growth = append(s.run.Growth, plot.Mark{X: float64(step), Label: label}) })
}

// Note adds a line of text.
func (l *Live) Note(message string) {
	l.update(func(s *liveState) { s.notes = append(s.notes, message) })
	l.print(message)
}

// Sample adds text that the model wrote at a step.
func (l *Live) Sample(step int, text string) {
	l.update(func(s *liveState) { s.samples = append(s.samples, []any{step, text}) })
	l.print(fmt.Sprintf("sample at step %s: %s", format(step), text))
}

// Close stops drawing, and leaves the loss curve as a figure, with the notes and samples below it.
func (l *Live) Close() error {
	l.closeOnce.Do(func() {
		close(l.stop)
		<-l.done
		l.err = errors.Join(l.err, l.finish())
	})
	return l.err
}

func (l *Live) print(line string) {
	if !InNotebook() {
		fmt.Fprintln(os.Stderr, Printable(strings.TrimPrefix(l.title+": "+line, ": ")))
	}
}

// snapshot returns the state, and whether it has changed since the last snapshot.
func (l *Live) snapshot() (liveState, bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	changed := l.changed
	l.changed = false
	return l.state, changed
}

func (l *Live) drawUntilClosed() {
	defer close(l.done)
	interval := 3 * time.Second
	if InNotebook() {
		interval = 300 * time.Millisecond
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-l.stop:
			return
		case <-ticker.C:
			if state, changed := l.snapshot(); changed && l.err == nil {
				l.err = l.draw(state)
			}
		}
	}
}

func (l *Live) curve(state liveState) plot.Lines {
	lines := plot.Loss(state.run)
	lines.Title = cmp.Or(l.title, lines.Title)
	return lines
}

// draw shows the curve as SVG, which a notebook replaces many times a second without flicker.
func (l *Live) draw(state liveState) error {
	if !InNotebook() {
		if state.status != "" {
			l.print(state.status)
		}
		return nil
	}
	var page strings.Builder
	fmt.Fprintf(&page, `<div %s>`, noMath)
	if len(state.run.Loss) > 0 {
		figure, err := l.curve(state).Figure()
		if err != nil {
			return err
		}
		page.WriteString(figure.SVG)
	}
	fmt.Fprintf(&page, `<div><progress value="%.3f"></progress> %s</div>%s</div>`, state.fraction, htmlText(state.status), state.log(3))
	return publish(l.id, bundle{mimeHTML: page.String(), mimeText: state.status})
}

// log returns the notes and at most the given number of the latest samples as HTML.
func (s liveState) log(samples int) string {
	var page strings.Builder
	for _, note := range s.notes {
		fmt.Fprintf(&page, `<div %s>%s</div>`, noMath, htmlText(note))
	}
	if len(s.samples) > 0 {
		table := Table{Header: []string{"step", "sample"}, Rows: s.samples[max(0, len(s.samples)-samples):]}
		fmt.Fprint(&page, table.bundle()[mimeHTML])
	}
	return page.String()
}

func (l *Live) finish() error {
	state, changed := l.snapshot()
	if changed && state.status != "" {
		l.print(state.status)
	}
	id := l.id // The first output takes the live display's place.
	if len(state.run.Loss) > 0 {
		if err := showChart(id, l.curve(state)); err != nil {
			return err
		}
		id = ""
	}
	if state.status != "" {
		state.notes = append(slices.Clone(state.notes), state.status)
	}
	if log := state.log(len(state.samples)); log != "" && InNotebook() {
		return publish(id, bundle{mimeHTML: log, mimeText: strings.Join(state.notes, "\n")})
	}
	return nil
}
