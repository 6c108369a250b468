package kernel

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"unicode"

	"golang.org/x/term"

	"github.com/slmlab/slmlab/kernel/plot"
)

// FiguresVariable names the environment variable that says where figures go outside a notebook.
// Without it they go to the folder "figures".
const FiguresVariable = "SLMLAB_FIGURES"

var figuresSaved atomic.Int64

// saveFigure writes a figure to a file named after the program, the figure's number and its title.
func saveFigure(figure *plot.Figure) error {
	folder := cmp.Or(os.Getenv(FiguresVariable), "figures")
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return fmt.Errorf("making the folder for figures (%s chooses another): %w", FiguresVariable, err)
	}
	program := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")
	words := strings.FieldsFunc(strings.ToLower(figure.Title), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	name := fmt.Sprintf("%s-%d-%.40s", program, figuresSaved.Add(1), strings.Join(words, "-"))
	extension, contents, err := figureFile(figure)
	if err != nil {
		return err
	}
	path := filepath.Join(folder, strings.TrimRight(name, "-")+extension)
	if err := os.WriteFile(path, contents, 0o644); err != nil {
		return err
	}
	_, err = fmt.Printf("%s: %s\n", Printable(cmp.Or(figure.Title, "Figure")), path)
	return err
}

func wantsColor(file *os.File) bool {
	return term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == ""
}

// Printable spells out the control characters in text, with which a model's sample could steer the terminal.
func Printable(text string) string {
	var result strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			result.WriteString(plot.Visible(string(r)))
		} else {
			result.WriteRune(r)
		}
	}
	return result.String()
}
