// Package console serves the pipeline's state and controls as web pages, on top of package admin.
package console

import (
	"bytes"
	"context"
	"embed"
	"html/template"
	"io/fs"
	"log/slog"
	"net/http"

	"indexrelay/document"
	"indexrelay/internal/humanize"
	"indexrelay/internal/postgres"
	"indexrelay/internal/telemetry"
	"indexrelay/internal/terminal"
)

// Config holds the console's settings.
type Config struct {
	Addr  string   `name:"console-addr" env:"CONSOLE_ADDR" default:"127.0.0.1:8090" help:"Address to serve the console on. A non-loopback address requires CONSOLE_TOKEN."`
	Token string   `name:"console-token" env:"CONSOLE_TOKEN" help:"The console's password, of 16 characters or more, under any user name."`
	Hosts []string `name:"console-hosts" env:"CONSOLE_HOSTS" help:"Additional host names by which the console is reached, such as an ingress's."`
}

//go:embed templates assets
var files embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"count": humanize.FormatCount, "counted": humanize.FormatQuantity, "rate": humanize.FormatRate, "seconds": humanize.FormatSeconds,
	"time": humanize.FormatTime, "shorten": humanize.Truncate, "text": terminal.EscapeControlCharacters, "document": formatDocument,
}).ParseFS(files, "templates/*.html"))

// Console is the web application.
type Console struct {
	addr    string
	guard   guard
	db      *postgres.DB
	decoder *document.Decoder
	log     *slog.Logger

	sampler *sampler
	jobs    jobs
}

// New validates config and starts nothing. format is used to decode rejected messages when they are
// retried.
func New(config Config, format document.Format, db *postgres.DB, log *slog.Logger) (*Console, error) {
	guard, err := newGuard(config)
	if err != nil {
		return nil, err
	}
	decoder, err := document.NewDecoder(format)
	if err != nil {
		return nil, err
	}
	return &Console{addr: config.Addr, guard: guard, db: db, decoder: decoder, log: log, sampler: newSampler(db)}, nil
}

// Run serves until ctx ends. It fails only if it cannot listen.
func (c *Console) Run(ctx context.Context) error {
	assets, _ := fs.Sub(files, "assets") // the name is valid
	routes := http.NewServeMux()
	routes.Handle("GET /assets/{name}", http.StripPrefix("/assets", http.FileServerFS(assets)))
	routes.HandleFunc("GET /{$}", newPageHandler(c, "overview", c.readOverviewPage))
	routes.HandleFunc("GET /dead", newPageHandler(c, "dead", c.readDeadPage))
	routes.HandleFunc("GET /rejected", newPageHandler(c, "rejected", c.readRejectedPage))
	routes.HandleFunc("GET /trace", newPageHandler(c, "trace", c.readTracePage))
	routes.HandleFunc("POST /pause", c.newActionHandler(ctx, c.newPauseAction(true), "sink"))
	routes.HandleFunc("POST /resume", c.newActionHandler(ctx, c.newPauseAction(false), "sink"))
	routes.HandleFunc("POST /dead/retry", c.newActionHandler(ctx, c.retryDeadRows, "sink"))
	routes.HandleFunc("POST /rejected/retry", c.newActionHandler(ctx, c.newReplayAction(false)))
	routes.HandleFunc("POST /rejected/discard", c.newActionHandler(ctx, c.newReplayAction(true), "cause", "confirm"))

	stop, err := telemetry.Serve(c.addr, c.guard.wrapHandler(routes), c.log)
	if err != nil {
		return err
	}
	defer stop()
	c.sampler.run(ctx)
	return nil
}

// pageData is the data of every page template.
type pageData[Content any] struct {
	Name    string
	Query   string
	Notices []notice
	Error   string
	Content Content
}

func newPageHandler[Content any](c *Console, name string, readContent func(*http.Request) (Content, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		content, err := readContent(r)
		view := pageData[Content]{Name: name, Query: r.FormValue("id"), Notices: c.jobs.listRecent(), Content: content}
		file, code := name+".html", http.StatusOK
		if err != nil {
			file, code, view.Error = "error.html", http.StatusServiceUnavailable, err.Error()
		}
		var html bytes.Buffer
		if err := templates.ExecuteTemplate(&html, file, view); err != nil {
			c.log.Error("a page failed to render", "page", name, "error", err)
			http.Error(w, "The page failed to render.", http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(code)
		_, _ = html.WriteTo(w) // fails only if the client has disconnected
	}
}
