//go:build notebooks

package jupyter_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"
)

// A tab is a browser page that cannot reach beyond this machine, and fails the test if it tries.
type tab struct {
	*rod.Page
	t *testing.T
}

func openTab(t *testing.T, url string) tab {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatal(err)
	}
	launch := launcher.New().Bin(chromium).Leakless(false).NoSandbox(os.Geteuid() == 0).
		Set("use-angle", "swiftshader").Set("enable-unsafe-swiftshader").
		Set("disable-quic").Set("disable-component-update").
		Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	browser := rod.New().ControlURL(launch.MustLaunch()).MustConnect()
	page := browser.MustPage().MustSetViewport(1200, 1000, 1, false)

	var mutex sync.Mutex
	var outside []string
	go page.EachEvent(func(e *proto.NetworkRequestWillBeSent) {
		mutex.Lock()
		defer mutex.Unlock()
		if url := e.Request.URL; strings.HasPrefix(url, "http") && !strings.HasPrefix(url, "http://127.0.0.1:") {
			outside = append(outside, url)
		}
	})()
	t.Cleanup(func() {
		launch.Kill()
		launch.Cleanup()
		mutex.Lock()
		defer mutex.Unlock()
		if len(outside) > 0 {
			t.Errorf("the page asked for %v", outside)
		}
	})
	return tab{page.MustNavigate(url).Timeout(5 * time.Minute), t}
}

// await waits until a JavaScript expression is true.
func (b tab) await(what, expression string) {
	b.t.Helper()
	if err := b.Timeout(90 * time.Second).Wait(rod.Eval("() => Boolean(" + expression + ")")); err != nil {
		b.t.Fatalf("waiting for %s: %v\nthe page ends: %q", what, err, b.MustEval("() => document.body.innerText.slice(-1500)"))
	}
}

// checkSlider clicks the depth slider of the first figure and presses Play, as a reader would.
func (b tab) checkSlider() {
	b.t.Helper()
	figure := b.MustElement(".js-plotly-plot:has(.slider-group)").MustScrollIntoView()
	const plot = `document.querySelector(".js-plotly-plot:has(.slider-group)")`
	b.await("the frames", plot+`._transitionData._frames.length == 21`)
	surface := figure.MustElement(".gl-container canvas").MustShape().Box()
	picture := func() string {
		// The middle of the scene, without the slider, which would change the picture by itself.
		return string(b.screenshot(surface.X+surface.Width/4, surface.Y+surface.Height/4, surface.Width/2, surface.Height/2))
	}
	before := picture()
	if before != picture() {
		b.t.Fatal("the surface changes by itself")
	}
	rail := figure.MustElement(".slider-rail-touch-rect").MustShape().Box()
	b.Mouse.MustMoveTo(rail.X+rail.Width/2, rail.Y+10).MustClick(proto.InputMouseButtonLeft)
	b.await("the middle frame", plot+`._fullLayout._currentFrame == "10"`)
	for deadline := time.Now().Add(30 * time.Second); picture() == before; {
		if time.Now().After(deadline) {
			b.t.Fatal("moving the slider left the surface as it was")
		}
	}
	figure.MustElement(".updatemenu-button").MustClick()
	b.await("playing to the end", plot+`._fullLayout._currentFrame == "20"`)

	wide := b.MustEval("() => " + plot + "._fullLayout.width").Int()
	b.MustSetViewport(900, 1000, 1, false)
	b.await("a narrower figure of the same height", fmt.Sprintf(`%[1]s._fullLayout.width < %[2]d && %[1]s.offsetHeight >= 550`, plot, wide))
}

// screenshot captures a part of the window.
func (b tab) screenshot(x, y, width, height float64) []byte {
	b.t.Helper()
	scrolled := b.MustEval("() => scrollY").Num()
	picture, err := b.Screenshot(false, &proto.PageCaptureScreenshot{Clip: &proto.PageViewport{X: x, Y: y + scrolled, Width: width, Height: height, Scale: 1}})
	if err != nil {
		b.t.Fatal(err)
	}
	return picture
}

// checkText looks for the gallery's awkward tokens, which must have stayed text.
func (b tab) checkText() {
	b.t.Helper()
	for selector, texts := range map[string][]string{
		".ytick text":          {"·<b>", "$x$", "·&amp;", "%{y}", "</script>", "<img·src=x>"},
		".legendtext":          {"<i>deep</i>"},
		".slider-label":        {"token: ·<b>"},
		".mathjax_ignore span": {"$x$", "<img src=x>"},
		"td":                   {"<b>$1 or $2</b>", "The <b>light</b> costs $1\nor $2"},
	} {
		for _, text := range texts {
			b.await(text, fmt.Sprintf(`[...document.querySelectorAll(%q)].some(e => e.textContent == %q)`, selector, text))
		}
	}
}

// saveScreenshots writes a picture of each matching element in both themes, if SLMLAB_SCREENSHOTS names a folder.
func (b tab) saveScreenshots(name, selector string) {
	folder := os.Getenv("SLMLAB_SCREENSHOTS")
	if folder == "" {
		return
	}
	for _, theme := range []string{"light", "dark"} {
		media := proto.EmulationSetEmulatedMedia{Features: []*proto.EmulationMediaFeature{{Name: "prefers-color-scheme", Value: theme}}}
		if err := media.Call(b); err != nil {
			b.t.Fatal(err)
		}
		time.Sleep(3 * time.Second) // JupyterLab fades from one theme to the other.
		for i, element := range b.MustElements(selector) {
			element.MustEval(`() => this.scrollIntoView({block: "center"})`)
			box := element.MustWaitStable().MustShape().Box()
			path := filepath.Join(folder, fmt.Sprintf("%s-%s-%02d.png", name, theme, i))
			if err := os.WriteFile(path, b.screenshot(box.X, box.Y, box.Width, box.Height), 0o644); err != nil {
				b.t.Fatal(err)
			}
		}
	}
}
