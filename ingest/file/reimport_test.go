package file_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"

	"indexrelay/document"
	"indexrelay/ingest/file"
	. "indexrelay/tests/relaytest"
)

func TestImport_VersionedAndUnversionedRecords(t *testing.T) {
	t.Parallel()
	t.Run("ProductReturnsAfterItsDelete", func(t *testing.T) {
		c := newFixture(t)
		c.importProducts(Upsert(1, 1, "tent"))
		c.importProducts(Delete(1, 0))
		Equal(t, "summary", c.importProducts(Upsert(1, 1, "tent")), file.Summary{Records: 1, Loaded: 1})
		Equal(t, "name", c.readName(1), "tent")
		c.expectNoChange(Upsert(1, 1, "tent"))
		Equal(t, "summary of the delete's second run", c.importProducts(Delete(1, 0)), file.Summary{Records: 1, Loaded: 1})
		Equal(t, "name", c.readName(1), Absent)
	})
	t.Run("SecondRunOfBothChangesNothing", func(t *testing.T) {
		c := newFixture(t)
		export := []Product{Upsert(1, 1, "tent"), Delete(1, 0), Delete(2, 0), Upsert(2, 1, "stove")}
		c.importProducts(export...)
		c.expectNoChange(export...)
		Equal(t, "names", c.readName(1)+c.readName(2), Absent+"stove")
	})
	t.Run("LastLineWinsAfterAnyRunOfExports", func(t *testing.T) {
		c := newFixture(t)
		random := rand.New(rand.NewPCG(5, 6))
		choices := []Product{Upsert(1, 0, "a"), Upsert(1, 0, "b"), Upsert(1, 1, "c"), Upsert(1, 1, "d")}
		for range 400 {
			export := make([]Product, 1+random.IntN(4))
			for i := range export {
				export[i] = choices[random.IntN(len(choices))]
			}
			c.importProducts(export...)
			Equal(t, fmt.Sprint("name after ", export), c.readName(1), export[len(export)-1].Name)
		}
	})
}

// A record is recognised on a second import by its id, so the content digest is a stored format.
func TestImport_ContentDigestIsStable(t *testing.T) {
	c := newFixture(t)
	decoder, err := document.NewDecoder(document.Format{ProductIDFormat: document.IDFormatAny})
	Must(t, err)
	_, err = file.Import{DB: c.db, Decoder: decoder, Log: slog.Default()}.Run(t.Context(), strings.NewReader(`{"product_id":"SKU-1","op":"delete"}
{"product_id":"SKU-3","product_name":"p3","description":"d","embedding":[1,3,3],"v2":[3, 1],"brand":"b","version":3}`))
	Must(t, err)
	Equal(t, "digests", Query[string](t, c.db.Pool(), "SELECT string_agg(left(id::text, 18), ' ' ORDER BY product_id) FROM relay.events"),
		"11fca48c-3a04-5ee1 90d49f24-db8b-9bc5")
}
