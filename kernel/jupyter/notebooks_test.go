//go:build notebooks

package jupyter_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/janpfeifer/must"

	"github.com/slmlab/slmlab"
	"github.com/slmlab/slmlab/kernel/jupyter"
	"github.com/slmlab/slmlab/kernel/plot"
)

// newSession moves to a folder outside the clone that holds the gallery, and cuts the session off from Go's and
// Python's registries once it is set up. At the end, nothing that it started may be running.
func newSession(t *testing.T) *jupyter.Session {
	t.Helper()
	gallery := must.M1(os.ReadFile("testdata/gallery.ipynb"))
	t.Chdir(t.TempDir())
	write(t, "gallery.ipynb", string(gallery))
	session := must.M1(jupyter.Open(t.Context(), jupyter.Config{Source: slmlab.Source, Note: func(note string) { t.Log(note) }}))
	if err := session.SetUp(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"JUPYTER_DATA_DIR", "JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR"} {
		t.Setenv(name, t.TempDir())
	}
	t.Setenv("GOPROXY", "off")
	t.Setenv("PIP_NO_INDEX", "1")
	mark := "JUPYTER_DATA_DIR=" + os.Getenv("JUPYTER_DATA_DIR")
	t.Cleanup(func() {
		must.M(session.Close())
		for deadline := time.Now().Add(10 * time.Second); len(processesWith(mark)) > 0; time.Sleep(100 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("still running: %q", processesWith(mark))
			}
		}
	})
	return session
}

// processesWith lists the programs whose start-up environment has a mark. It finds them only on Linux.
func processesWith(mark string) (commands []string) {
	for _, process := range must.M1(filepath.Glob("/proc/[0-9]*")) {
		if environment, _ := os.ReadFile(process + "/environ"); strings.Contains(string(environment), mark) {
			command, _ := os.ReadFile(process + "/cmdline")
			commands = append(commands, string(command))
		}
	}
	return commands
}

func write(t *testing.T, path, contents string) {
	t.Helper()
	must.M(os.MkdirAll(filepath.Dir(path), 0o755))
	must.M(os.WriteFile(path, []byte(contents), 0o644))
}

func read(path string) string { return string(must.M1(os.ReadFile(path))) }

// notebook returns a notebook with the given code cells, which hold no quotes.
func notebook(cells ...string) string {
	for i, code := range cells {
		cells[i] = `{"cell_type":"code","execution_count":null,"metadata":{},"outputs":[],"source":"` + strings.ReplaceAll(code, "\n", `\n`) + `"}`
	}
	return `{"nbformat":4,"nbformat_minor":4,"metadata":{},"cells":[` + strings.Join(cells, ",") + `]}`
}

// startLab serves JupyterLab until the test ends, drawing every cell and following the system's theme.
func startLab(t *testing.T, session *jupyter.Session, path string) (url string) {
	t.Helper()
	settings := filepath.Join(os.Getenv("JUPYTERLAB_SETTINGS_DIR"), "@jupyterlab")
	write(t, settings+"/apputils-extension/themes.jupyterlab-settings", `{"adaptive-theme": true}`)
	write(t, settings+"/notebook-extension/tracker.jupyterlab-settings", `{"windowingMode": "none"}`)

	urls, ended := make(chan string), make(chan error, 1)
	go func() {
		ended <- session.Lab(t.Context(), jupyter.LabOptions{Path: path, Ready: func(url string) { urls <- url }})
		close(urls)
	}()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	return <-urls
}

func TestLab(t *testing.T) {
	url := startLab(t, newSession(t), "gallery.ipynb")
	server, _, _ := strings.Cut(url, "/lab")
	if !strings.HasPrefix(server, "http://127.0.0.1:") {
		t.Fatalf("JupyterLab is at %q", url)
	}
	response, err := http.Get(server + "/api/kernels")
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	if response.StatusCode != http.StatusForbidden {
		t.Errorf("without the token: %s", response.Status)
	}

	tab := openTab(t, url)
	tab.await("the kernel", `document.querySelector(".jp-KernelName")?.textContent.includes("slmlab") && !document.querySelector("#jupyterlab-splash")`)
	tab.MustElementR(".lm-MenuBar-itemLabel", "^Run$").MustClick()
	tab.MustEval(`() => {
		window.curves = new Set();
		new MutationObserver(() => {
			const curve = document.querySelector(".mathjax_ignore > svg path[stroke-width='1.6'][d*=L]");
			if (curve) curves.add(curve.getAttribute("d"));
		}).observe(document.body, {childList: true, subtree: true});
	}`)
	tab.MustElement(`[data-command="notebook:run-all-cells"], [data-command="runmenu:run-all"]`).MustClick()
	tab.await("the live curve to advance", `curves.size >= 2`)
	tab.await("the final figure to replace it", `document.querySelectorAll(".js-plotly-plot").length == 10 && !document.querySelector("progress")`)
	tab.checkText()
	tab.saveScreenshots("lab", ".jp-OutputArea-output")
	tab.checkSlider()
	if runtime.GOOS == "linux" && !strings.Contains(strings.Join(processesWith(os.Getenv("JUPYTER_DATA_DIR")), " "), "gopls") {
		t.Error("gopls is not running")
	}
}

func TestExport(t *testing.T) {
	session := newSession(t)
	before := read("gallery.ipynb")
	if err := session.Export(t.Context(), "gallery.ipynb", "gallery.html", true, t.Output()); err != nil {
		t.Fatal(err)
	}
	if read("gallery.ipynb") != before {
		t.Error("exporting changed the notebook")
	}
	if copies := strings.Count(read("gallery.html"), "* plotly.js v"); copies != 1 {
		t.Errorf("the page has %d copies of plotly.js", copies)
	}
	tab := openTab(t, "file://"+must.M1(filepath.Abs("gallery.html")))
	tab.await("both equations", `document.querySelectorAll("mjx-container > svg").length == 2`)
	tab.checkText()
	tab.saveScreenshots("export", ".cell:first-of-type, .figure")
	tab.checkSlider()
}

func TestStaticOutputs(t *testing.T) {
	session := newSession(t)
	if err := session.Run(t.Context(), "gallery.ipynb", jupyter.StaticOutputs, t.Output()); err != nil {
		t.Fatal(err)
	}
	saved := read("gallery.ipynb")
	if strings.Contains(saved, plot.MIMEType) || len(saved) > 150_000 {
		t.Errorf("the notebook has %d bytes, or interactive figures", len(saved))
	}
	if err := session.Export(t.Context(), "gallery.ipynb", "gallery.html", false, io.Discard); err != nil {
		t.Fatal(err)
	}
	tab := openTab(t, "file://"+must.M1(filepath.Abs("gallery.html")))
	tab.await("every picture", `[...document.images].filter(image => image.naturalWidth > 0).length == 12`)
	tab.saveScreenshots("static", "img")

	// As a walkthrough, it is unpacked, opened and trusted, without which JupyterLab would hide its pictures.
	source := t.TempDir()
	must.M(os.CopyFS(source, slmlab.Source))
	write(t, filepath.Join(source, "notebooks", "0-gallery.ipynb"), saved)
	installed := must.M1(jupyter.Open(t.Context(), jupyter.Config{Source: os.DirFS(source)}))
	t.Cleanup(func() { must.M(installed.Close()) })
	tab.MustNavigate(startLab(t, installed, ""))
	tab.await("every picture in JupyterLab", `document.querySelectorAll(".jp-RenderedSVG img").length == 12`)
}

func TestFailingCellFailsTheRun(t *testing.T) {
	session := newSession(t)
	for code, reason := range map[string]string{"%%\nnoSuchThing()": "undefined: noSuchThing", "%%\npanic(1234)": "panic: 1234"} {
		source := "\ufeff" + notebook("%%\nprintln(41+1)", code, "%%\nprintln(70+7000)")
		write(t, "broken.ipynb", source)
		var report strings.Builder
		err := session.Run(t.Context(), "broken.ipynb", jupyter.AllOutputs, &report)
		if err == nil || err.Error() != "broken.ipynb: cell 2 failed" {
			t.Errorf("got %v", err)
		}
		if text := report.String(); !strings.Contains(text, "    42") || !strings.Contains(text, reason) || strings.Contains(text, "7070") {
			t.Errorf("the report is:\n%s", text)
		}
		if read("broken.ipynb") != source {
			t.Error("a failed run changed the notebook")
		}
	}
}

func TestInterruptStopsTheCell(t *testing.T) {
	session := newSession(t)
	write(t, "slow.ipynb", notebook("%%\nos.Mkdir(`started`, 0o755)\ntime.Sleep(time.Hour)"))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		for _, err := os.Stat("started"); err != nil && ctx.Err() == nil; _, err = os.Stat("started") {
			time.Sleep(50 * time.Millisecond)
		}
		stop()
	}()
	if err := session.Run(ctx, "slow.ipynb", jupyter.NoOutputs, io.Discard); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestScript(t *testing.T) {
	session := newSession(t)
	write(t, "my scripts/draw.go", `package main

import (
	"os"

	"github.com/janpfeifer/must"
	"github.com/slmlab/slmlab/kernel"
	"github.com/slmlab/slmlab/kernel/plot"
)

func main() {
	must.M(kernel.Show(os.Args[1], plot.Lines{Title: "A line", Series: []plot.Series{{Y: []float64{1, 2}}}}))
}
`)
	script := must.M1(session.Script(t.Context(), "my scripts/draw.go", "--two words"))
	script.Stdout = nil
	figure := filepath.Join("figures", "draw-1-a-line.html")
	if output := string(must.M1(script.Output())); output != "--two words\nA line: "+figure+"\n" {
		t.Errorf("the script printed %q", output)
	}
	openTab(t, "file://"+must.M1(filepath.Abs(figure))).await("the line", `document.querySelector(".js-line")`)
}
