package file_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"
	"uuid"

	"indexrelay/document"
	"indexrelay/ingest/file"
	"indexrelay/internal/postgres"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	. "indexrelay/tests/relaytest"
)

// fixture is a database with one sink and no worker.
type fixture struct {
	*testing.T
	db      *postgres.DB
	decoder *document.Decoder
	asOf    time.Time
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	db, _ := NewDatabase(t)
	_, err := registry.RegisterSink(t.Context(), db, registry.SinkSpec{Name: "sink"})
	Must(t, err)
	decoder, err := document.NewDecoder(document.Format{})
	Must(t, err)
	return &fixture{T: t, db: db, decoder: decoder}
}

func (c *fixture) importProducts(products ...Product) file.Summary {
	c.Helper()
	var text bytes.Buffer
	for _, product := range products {
		text.Write(append(product.JSON(), '\n'))
	}
	result, err := file.Import{DB: c.db, Decoder: c.decoder, Log: slog.Default(), Name: "export", AsOf: c.asOf}.Run(c.Context(), &text)
	Must(c, err)
	return result.Summary
}

func getDate(n int) time.Time { return time.Date(2020, 1, n, 0, 0, 0, 0, time.UTC) }

func withUpdatedAt(p Product, n int) Product {
	p.UpdatedAt = getDate(n).Format(time.RFC3339)
	return p
}

func (c *fixture) appendLiveEvent(published int, product Product) {
	c.Helper()
	content, err := c.decoder.Decode(product.JSON())
	Must(c, err)
	event := &outbox.Event{ID: uuid.New(), Event: content, Source: "pubsub", SourceTime: getDate(published)}
	_, err = outbox.Append(c.Context(), c.db, []*outbox.Event{event}, nil)
	Must(c, err)
}

func (c *fixture) readName(n int) string {
	c.Helper()
	return Query[string](c, c.db.Pool(), `
		SELECT CASE WHEN p.deleted THEN $2 ELSE e.document::json ->> 'product_name' END
		FROM relay.products p JOIN relay.events e ON e.product_id = p.product_id AND e.id = p.current_event
		WHERE p.product_id = $1`, ID(n), Absent)
}

// expectNoChange loads the products and fails if any row is added or updated.
func (c *fixture) expectNoChange(products ...Product) file.Summary {
	c.Helper()
	const state = `SELECT md5(concat((SELECT count(*) FROM relay.events), '/', (SELECT count(*) FROM relay.rejected),
		(SELECT string_agg(o::text, '' ORDER BY product_id) FROM relay.outbox o),
		(SELECT string_agg(p::text, '' ORDER BY product_id) FROM relay.products p)))`
	Exec(c, c.db.Pool(), "UPDATE relay.outbox SET status = 'delivered'")
	before := Query[string](c, c.db.Pool(), state)
	summary := c.importProducts(products...)
	Equal(c, "the state after a second run", Query[string](c, c.db.Pool(), state), before)
	Equal(c, "loaded by a second run", summary.Loaded, 0)
	return summary
}

func TestImport_LastLineWinsAcrossChunksAndRerunChangesNothing(t *testing.T) {
	c := newFixture(t)
	var products []Product
	for _, name := range []string{"first", "second", "third"} {
		products = append(products, NewCatalogue(1500, 0, name)...)
	}
	products = append(products, Delete(7, 0), Product{ID: "bad"})
	Equal(t, "summary", c.importProducts(products...), file.Summary{Records: 4502, Loaded: 4501, Rejected: 1})
	Equal(t, "names", fmt.Sprint(c.readName(0), c.readName(1499), c.readName(7)), "thirdthird"+Absent)
	Equal(t, "background rows", Query[int](t, c.db.Pool(), "SELECT count(*) FROM relay.outbox WHERE background"), 1500)
	Equal(t, "second summary", c.expectNoChange(products...), file.Summary{Records: 4502, Unchanged: 4501, Rejected: 1})
}

func TestImport_LaterExportStoresOnlyDifferences(t *testing.T) {
	c := newFixture(t)
	c.importProducts(Upsert(1, 0, "same"), Upsert(2, 0, "old"))
	Equal(t, "summary", c.importProducts(Upsert(2, 0, "new"), Upsert(1, 0, "same")), file.Summary{Records: 2, Loaded: 1, Unchanged: 1})
	Equal(t, "a value that returns", c.importProducts(Upsert(1, 0, "same"), Upsert(2, 0, "old")), file.Summary{Records: 2, Loaded: 1, Unchanged: 1})
	Equal(t, "name", c.readName(2), "old")
}

func TestImport_SkippedRecordWinsWhenLaterLineIsRemoved(t *testing.T) {
	c := newFixture(t)
	right := Upsert(1, 3, "right")
	right.UpdatedAt = "2020-01-01T00:00:00.123456789Z"
	wrong := right
	wrong.Name = "wrong"
	c.importProducts(right, wrong)
	Equal(t, "summary", c.importProducts(right), file.Summary{Records: 1, Loaded: 1})
	Equal(t, "name", c.readName(1), "right")
	c.expectNoChange(right)
}

func TestImport_LastLineWinsAfterRandomExports(t *testing.T) {
	c := newFixture(t)
	random := rand.New(rand.NewPCG(3, 4))
	const products = 2
	expected := map[int]string{}
	for range 150 {
		var export []Product
		for range 1 + random.IntN(5) {
			n := random.IntN(products)
			expected[n] = string(rune('a' + random.IntN(2)))
			export = append(export, Upsert(n, 0, expected[n]))
		}
		c.importProducts(export...)
		for n, name := range expected {
			Equal(t, fmt.Sprint("product ", n, " after ", export), c.readName(n), name)
		}
	}
}

func TestImport_EarlyAsOfRestoresNoSupersededEvent(t *testing.T) {
	c := newFixture(t)
	c.appendLiveEvent(10, Upsert(1, 0, "replaced"))
	c.appendLiveEvent(11, Upsert(1, 5, "live"))
	c.asOf = getDate(1)
	c.importProducts(Upsert(1, 6, "file"))
	Equal(t, "name", c.readName(1), "file")
}

func TestImport_KeepsNewerLiveEvents(t *testing.T) {
	c := newFixture(t)
	cases := []struct {
		live              []Product // published on days 10, 11, ...
		record            Product
		undated, asOfLate string
	}{
		{[]Product{Upsert(0, 0, "live")}, Upsert(0, 0, "file"), "live", "file"},
		{[]Product{Delete(1, 0)}, Upsert(1, 0, "file"), Absent, "file"},
		{[]Product{Upsert(2, 5, "live")}, Upsert(2, 0, "file"), "live", "file"},
		{[]Product{Upsert(3, 0, "live")}, Upsert(3, 9, "file"), "live", "file"},
		{[]Product{Upsert(4, 5, "live")}, Upsert(4, 4, "file"), "live", "live"},
		{[]Product{Upsert(5, 5, "live")}, Upsert(5, 5, "file"), "live", "file"},
		{[]Product{Upsert(6, 5, "live")}, Upsert(6, 6, "file"), "file", "file"},
		{[]Product{Upsert(7, 0, "live")}, withUpdatedAt(Upsert(7, 0, "file"), 9), "live", "live"},
		{[]Product{Upsert(8, 0, "live")}, withUpdatedAt(Upsert(8, 0, "file"), 11), "file", "file"},
		{[]Product{withUpdatedAt(Upsert(9, 0, "live"), 3)}, withUpdatedAt(Upsert(9, 0, "file"), 3), "live", "file"},
		{[]Product{withUpdatedAt(Upsert(10, 0, "live"), 25)}, Upsert(10, 0, "file"), "live", "live"},
		// A higher version must not make a superseded event current again.
		{[]Product{Delete(11, 0), Upsert(11, 5, "live")}, Upsert(11, 6, "file"), "file", "file"},
		{[]Product{Upsert(12, 0, "old"), Delete(12, 5)}, Delete(12, 6), Absent, Absent},
		{[]Product{Upsert(13, 5, "live"), Delete(13, 0)}, Upsert(13, 6, "file"), Absent, "file"},
	}
	var export []Product
	for _, k := range cases {
		for i, event := range k.live {
			c.appendLiveEvent(10+i, event)
		}
		export = append(export, k.record)
	}
	Equal(t, "summary", c.importProducts(export...), file.Summary{Records: 14, Loaded: 4, Kept: 10})
	for n, k := range cases {
		Equal(t, fmt.Sprint("product ", n), c.readName(n), k.undated)
	}
	Equal(t, "second summary", c.expectNoChange(export...), file.Summary{Records: 14, Unchanged: 4, Kept: 10})

	c.asOf = getDate(20)
	Equal(t, "kept with --as-of", c.importProducts(export...).Kept, 3)
	for n, k := range cases {
		Equal(t, fmt.Sprint("product ", n, " with --as-of"), c.readName(n), k.asOfLate)
	}
	c.appendLiveEvent(21, Upsert(0, 0, "later"))
	c.expectNoChange(export...)
	Equal(t, "a change between two runs", c.readName(0), "later")
}
