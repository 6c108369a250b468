// Package kernel shows figures, tables, models and coloured tokens in a notebook cell, and trains named runs there.
//
// Outside a notebook the same calls print to the terminal and write each figure as an HTML file, so a cell's
// code runs unchanged as a script.
package kernel

import (
	"fmt"
	"os"

	"github.com/janpfeifer/gonb/gonbui"

	"github.com/slmlab/slmlab/kernel/plot"
	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/arch"
)

// InNotebook reports whether the program is a notebook cell.
func InNotebook() bool { return gonbui.IsNotebook }

// Show displays each item: a [plot.Chart], a [Table], [Tokens], a string, or the summary of an [slm.Model], [arch.Model] or [slm.Comparison].
//
// It also takes the two results of a call, as in Show(figure.Attention(model, prompt)), and then returns that call's error.
func Show(items ...any) error {
	if len(items) == 2 {
		if err, failed := items[1].(error); failed {
			return err
		} else if items[1] == nil {
			items = items[:1]
		}
	}
	for _, item := range items {
		if err := show(item); err != nil {
			return err
		}
	}
	return nil
}

// A view is something made of text, which a terminal can show as well as a notebook.
type view interface {
	check() error
	bundle() bundle
	terminal(color bool) string
}

func show(item any) error {
	switch item := item.(type) {
	case plot.Chart:
		return showChart("", item)
	case string:
		return show(plainText(item))
	case *slm.Model:
		return show(item.Config())
	case slm.Comparison:
		return show(Standings(item))
	case arch.Model:
		return Show(Summary(item))
	case view:
		if err := item.check(); err != nil {
			return err
		}
		if InNotebook() {
			return publish("", item.bundle())
		}
		_, err := fmt.Print(item.terminal(wantsColor(os.Stdout)))
		return err
	default:
		return fmt.Errorf("cannot show a %T: give a chart, a model, a kernel.Table, kernel.Tokens or a string", item)
	}
}

// showChart displays a chart, in a notebook in place of the output that has the given id, if any.
func showChart(id string, chart plot.Chart) error {
	figure, err := chart.Figure()
	if err != nil {
		return err
	}
	if !InNotebook() {
		return saveFigure(figure)
	}
	outputs, err := figureBundle(figure)
	if err != nil {
		return err
	}
	return publish(id, outputs)
}

type plainText string

func (plainText) check() error           { return nil }
func (t plainText) bundle() bundle       { return bundle{mimeText: string(t)} }
func (t plainText) terminal(bool) string { return Printable(string(t)) + "\n" }
