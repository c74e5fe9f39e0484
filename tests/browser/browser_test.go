package browser

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

// browser is one tab of a headless Chromium that resolves no host name except localhost.
type browser struct {
	*testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	t.Helper()
	binary, err := exec.LookPath("chromium")
	if setting := os.Getenv("CHROMIUM"); setting != "" {
		binary, err = setting, nil
	}
	if err != nil {
		testenv.SkipAndReport(t, "it needs chromium on PATH, or the path of a Chrome in CHROMIUM")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(binary), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.WSURLReadTimeout(time.Minute))
	ctx, cancelTimeout := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, stop := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); stop(); cancelTimeout() })
	return browser{t, ctx}
}

func (b browser) runActions(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	Must(b, chromedp.Do(b.ctx, actions...))
}

func evaluateScript[Result any](b browser, script string) Result {
	b.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[Result](script))
	Must(b, err)
	return result
}

// clickAndWait clicks the first link or button under selector whose text contains label, and waits for the
// navigation. One script finds and clicks it, because the overview replaces its elements when it
// refreshes.
func (b browser) clickAndWait(selector, label string) {
	b.Helper()
	_, err := chromedp.RunResponse(b.ctx, chromedp.Evaluate[chromedp.Void](fmt.Sprintf(
		`[...document.querySelectorAll(%q)].find(e => e.textContent.includes(%q)).click()`, selector+" :is(a, button)", label)))
	Must(b, err)
}

// waitForText waits, without reloading, until the element at selector contains text.
func (b browser) waitForText(selector, text string) {
	b.Helper()
	actual := ""
	defer func() {
		if b.Failed() {
			b.Logf("%s shows: %s", selector, actual)
		}
	}()
	testenv.WaitUntil(b, fmt.Sprintf("%s shows %q", selector, text), func() bool {
		actual = evaluateScript[string](b, fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ""`, selector))
		return strings.Contains(strings.Join(strings.Fields(actual), " "), text)
	})
}

// checkPage asserts the invariants of every page, and saves a screenshot for go test -artifacts.
func (b browser) checkPage(name string) {
	b.Helper()
	Equal(b, name+": elements injected by product text", evaluateScript[int](b, `document.querySelectorAll("main img, main script, [onerror]").length`), 0)
	Equal(b, name+": wider than the window", evaluateScript[bool](b, `document.documentElement.scrollWidth > innerWidth`), false)
	Equal(b, name+": styled", evaluateScript[string](b, `getComputedStyle(document.body).margin`), "0px")
	Equal(b, name+": cross-origin assets", evaluateScript[int](b, `[...document.querySelectorAll("[src], link")].filter(e => !(e.src ?? e.href).startsWith(location.origin)).length`), 0)
	screenshot, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	Must(b, err)
	Must(b, os.WriteFile(filepath.Join(b.ArtifactDir(), name+".png"), screenshot, 0o600))
}
