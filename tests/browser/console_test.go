package browser

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"

	"github.com/chromedp/chromedp"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

const (
	markup     = `<img src=x onerror=alert(1)>`
	qdrantCard = `[data-sink="qdrant"]`
)

var listenAddrPattern = regexp.MustCompile(`"addr":"([^"]+)"`)

// startConsole runs `indexrelay console` on a free port and returns its URL.
func startConsole(fixture *Fixture, settings Env) (string, *devserver.Process) {
	fixture.T.Helper()
	env := fixture.WithEnv(settings)
	env["CONSOLE_ADDR"] = "127.0.0.1:0"
	process := testenv.Start(fixture.T, env, "console")
	testenv.WaitUntil(fixture.T, "the console listens", func() bool { return listenAddrPattern.MatchString(process.Log()) })
	return "http://" + listenAddrPattern.FindStringSubmatch(process.Log())[1], process
}

func TestConsole_ShowsAndControlsPipeline(t *testing.T) {
	t.Parallel()
	fixture := New(t)
	testenv.Start(t, fixture.WithEnv(Env{"QDRANT_VECTOR_SIZE": "4"}), "run")
	products := NewCatalogue(60, 1, markup)
	for i := range products {
		products[i].Embedding = []float32{1, 2}
	}
	fixture.Publish(products...)
	fixture.PublishRaw(bytes.Replace(Upsert(100, 1, "late").JSON(), []byte("{"), []byte(`{"op":"changed",`), 1))
	duplicateKeyBody := fmt.Appendf(nil, `{%q:1,%[1]q:2}`, markup+"\n&cause=#")
	fixture.PublishRaw(duplicateKeyBody, duplicateKeyBody)
	fixture.WaitForDrain()
	baseURL, console := startConsole(fixture, Env{"ORDINARY_FIELDS": "op"})
	b := newBrowser(t)

	b.runActions(chromedp.Navigate(baseURL))
	b.waitForText("#dead", "60 wrong vector size qdrant")
	b.waitForText("#rejected", "2 "+markup)
	b.clickAndWait(qdrantCard, "Pause")
	b.waitForText(qdrantCard, "It is paused.")
	fixture.Publish(Upsert(200, 1, "waits"))
	b.waitForText(qdrantCard, "Backlog 1 ")
	Equal(t, "the backlog chart ends at 1 of 10", evaluateScript[int](b, `[...document.querySelector('`+qdrantCard+` polyline').points].at(-1).y`), 90)
	Equal(t, "a paused sink's product", fixture.GetQdrantName(ID(200)), Absent)
	b.checkPage("overview")

	b.clickAndWait("#dead", "wrong vector size")
	b.checkPage("dead")
	b.clickAndWait("main", "Next page")
	Equal(t, "rows on the second page", evaluateScript[int](b, `document.querySelectorAll("td.id").length`), 10)
	b.clickAndWait("main", ID(55))
	b.waitForText("main", `"product_name": "`+markup)
	b.checkPage("trace")
	b.clickAndWait("main", "Retry")
	b.waitForText("main", "Retrying 1 dead row.")
	b.clickAndWait("#dead", "Retry")
	b.waitForText("main", "Retrying 59 dead rows.")
	b.waitForText(qdrantCard, "Backlog 61 ")

	b.clickAndWait("#rejected", markup)
	b.checkPage("rejected")
	b.runActions(chromedp.Click("[name=confirm]"))
	b.clickAndWait("main", "Discard all")
	b.waitForText("main", "Discarded 2 rejected messages.")
	b.waitForText("#rejected", "All 1 ")
	b.clickAndWait("#rejected", "Retry")
	b.waitForText("main", "1 accepted, 0 still invalid")

	b.runActions(chromedp.SendKeys("[name=id]", `">`+markup))
	b.clickAndWait("header", "Trace")
	b.waitForText("main", `has the id ">`+markup)
	b.checkPage("unknown")

	otherSite := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<body><a href="%s">Open</a><form method="post" action="%[1]s/resume?sink=qdrant"><button>Send</button></form>`, baseURL)
	}))
	defer otherSite.Close()
	b.runActions(chromedp.Navigate(otherSite.URL))
	b.clickAndWait("body", "Send")
	b.waitForText("body", "Another site may link")
	b.runActions(chromedp.EmulateViewport(390, 800), chromedp.Navigate(otherSite.URL))
	b.clickAndWait("body", "Open")
	b.waitForText(qdrantCard, "It is paused.")
	b.checkPage("phone")

	b.clickAndWait(qdrantCard, "Resume")
	fixture.WaitForDrain()
	fixture.ExpectName(100, "late")
	fixture.ExpectName(200, "waits")
	console.Kill()
	b.waitForText("body", "The console does not answer.")
}
