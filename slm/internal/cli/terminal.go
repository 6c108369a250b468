package cli

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/slmlab/slmlab/kernel"
	"github.com/slmlab/slmlab/slm"
)

// logInterval is the time between progress lines when they go to a file and not to a terminal.
const logInterval = 10 * time.Second

// barColumns is the room that a bar takes beside its text.
const barColumns = 19

// terminal is the slm.Progress of the command line.
type terminal struct {
	out     io.Writer
	columns int // of a terminal; 0 for a file or a pipe
	task    string
	bar     *progressbar.ProgressBar
	logged  time.Time

	loss, rate average
	previous   slm.Metrics
}

func newTerminal(out io.Writer) *terminal {
	t := &terminal{out: out, logged: time.Now()}
	if file, ok := out.(*os.File); ok {
		t.columns, _, _ = term.GetSize(int(file.Fd()))
	}
	return t
}

// average is a moving average, which steadies a number on the screen.
type average float64

func (a *average) add(value float64) {
	if *a == 0 {
		*a = average(value)
	}
	*a += (average(value) - *a) / 10
}

func (t *terminal) Advance(task string, done, total int64) {
	share := ""
	if total > 0 {
		share = fmt.Sprintf(" %d%%", 100*done/total)
	}
	if done == total {
		t.finish()
		return
	}
	t.show(task, task+share, done, total)
}

func (t *terminal) Note(message string) {
	t.finish()
	fmt.Fprintln(t.out, message)
}

func (t *terminal) Step(m slm.Metrics, steps int) {
	if m.Step != t.previous.Step+1 { // another run, or one that goes on
		t.loss, t.rate, t.previous = 0, 0, slm.Metrics{}
	}
	if m.Loss != nil {
		t.loss.add(*m.Loss)
	}
	if seconds := m.Seconds - t.previous.Seconds; seconds > 0 && (t.previous.Step > 0 || m.Step == 1) {
		t.rate.add(seconds)
	}
	status := fmt.Sprintf("step %d/%d  loss %.3f", m.Step, steps, t.loss)
	if t.rate > 0 {
		left := time.Duration(float64(steps-m.Step) * float64(t.rate) * float64(time.Second))
		status += fmt.Sprintf("  %.0f tokens/s  %s left", float64(m.Tokens-t.previous.Tokens)/float64(t.rate), left.Round(time.Second))
	}
	t.previous = m
	if m.ValidationLoss != nil {
		t.Note(fmt.Sprintf("%s  validation loss %.3f", status, *m.ValidationLoss))
		t.logged = time.Now()
	}
	if m.Step < steps {
		t.show("training", status, int64(m.Step), int64(steps))
	}
}

func (t *terminal) Sample(step int, text string) {
	t.Note(fmt.Sprintf("sample at step %d:\n%s\n", step, kernel.Printable(text)))
}

// show draws a task's bar on a terminal, and elsewhere prints its status now and then.
func (t *terminal) show(task, status string, done, total int64) {
	if t.columns <= barColumns {
		if time.Since(t.logged) > logInterval {
			t.Note(status)
			t.logged = time.Now()
		}
		return
	}
	if t.bar == nil || task != t.task {
		t.finish()
		if total <= 0 {
			total = -1 // a spinner
		}
		t.task, t.bar = task, progressbar.NewOptions64(total, progressbar.OptionSetWriter(t.out), progressbar.OptionSetWidth(8),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false), progressbar.OptionSetSpinnerChangeInterval(0))
	}
	t.bar.Describe(fmt.Sprintf("%.*s", t.columns-barColumns, status)) // a line that wraps cannot be redrawn
	_ = t.bar.Set64(done)                                             // a bar that cannot be drawn stops nothing
}

// finish takes the bar off the screen.
func (t *terminal) finish() {
	if t.bar != nil {
		_ = t.bar.Clear()
		t.bar = nil
	}
}
