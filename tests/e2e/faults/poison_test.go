package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"uuid"

	"indexrelay/document"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	. "indexrelay/tests/relaytest"
)

// corruptProduct deletes product 1's row but not its outbox row, so that creating it again always fails.
func corruptProduct(f *Fixture) (repair func()) {
	_, err := registry.RegisterSink(f.T.Context(), f.Postgres, registry.SinkSpec{Name: "sink"})
	Must(f.T, err)
	appendEvents(f, Upsert(1, 1, "before"))
	Exec(f.T, f.DB, "DELETE FROM relay.products")
	return func() { Exec(f.T, f.DB, "DELETE FROM relay.outbox WHERE product_id = $1", ID(1)) }
}

// expectRetryAfterRepair checks that the only rejected message is body, and that a retry applies it only after repair.
func expectRetryAfterRepair(f *Fixture, body []byte, repair func()) {
	f.T.Helper()
	const rejected = "SELECT string_agg(cause || ' ' || encode(body, 'escape'), ', ') FROM relay.rejected"
	expected := "commit: Postgres refused it with SQLSTATE 23505 " + string(body)
	Equal(f.T, "rejected", Query[string](f.T, f.DB, rejected), expected)
	f.RunForOutput(3, "retry", "--rejected")
	Equal(f.T, "rejected after a failed retry", Query[string](f.T, f.DB, rejected), expected)
	repair()
	f.RunForOutput(0, "retry", "--rejected")
	Equal(f.T, "product after the retry", readCurrentName(f, 1), "after")
	Equal(f.T, "rejected rows left", Query[int](f.T, f.DB, "SELECT count(*) FROM relay.rejected"), 0)
}

func TestAppend_IsolatesFailingMessage(t *testing.T) {
	t.Parallel()
	const countProducts = "SELECT count(*) FROM relay.products"
	products := NewCatalogue(50, 2, "after")
	t.Run("PubSub", func(t *testing.T) {
		t.Parallel()
		f := New(t)
		repair := corruptProduct(f)
		f.Start("ingest")
		f.Publish(products...)
		Equal(t, "other products", Query[int](t, f.DB, countProducts), 49)
		expectRetryAfterRepair(f, products[1].JSON(), repair)
	})
	t.Run("Import", func(t *testing.T) {
		t.Parallel()
		f := New(t)
		repair := corruptProduct(f)
		var text []byte
		for _, product := range products {
			text = append(append(text, product.JSON()...), '\n')
		}
		path := filepath.Join(t.TempDir(), "export.jsonl")
		Must(t, os.WriteFile(path, text, 0o600))
		for range 2 {
			output := f.RunForOutput(3, "import", path)
			Equal(t, "the line is named: "+output, strings.Contains(output, "line 2: commit: ") && strings.Contains(output, " 1 rejected"), true)
		}
		Equal(t, "other products", Query[int](t, f.DB, countProducts), 49)
		expectRetryAfterRepair(f, products[1].JSON(), repair)
	})
	t.Run("EventWithoutARawBody", func(t *testing.T) {
		t.Parallel()
		f := New(t)
		repair := corruptProduct(f)
		appendEvents(f, products[1])
		expectRetryAfterRepair(f, products[1].JSON(), repair)
	})
	t.Run("MalformedOrderKey", func(t *testing.T) {
		t.Parallel()
		f := New(t)
		appendEvents(f, Upsert(1, 1, "before"))
		Exec(t, f.DB, "UPDATE relay.products SET best_versioned = NULL")
		appendEvents(f, products...)
		Equal(t, "products", Query[int](t, f.DB, countProducts), 50)
		Equal(t, "rejected", Query[int](t, f.DB, "SELECT count(*) FROM relay.rejected WHERE reason LIKE '%malformed order key'"), 1)
	})
}

// A trigger simulates the faults that cannot be injected into a shared server.
func TestAppend_OutageRejectsNothing(t *testing.T) {
	t.Parallel()
	f := New(t)
	decoder, err := document.NewDecoder(document.Format{})
	Must(t, err)
	injectFault := func(table, state, condition string) {
		Exec(t, f.DB, fmt.Sprintf(`DROP FUNCTION IF EXISTS fail CASCADE;
			CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE SQLSTATE '%s'; END $$;
			CREATE TRIGGER fail BEFORE INSERT OR UPDATE ON relay.%s FOR EACH ROW WHEN (%s) EXECUTE FUNCTION fail()`, state, table, condition))
	}
	appendEvents(f, Upsert(1, 1, "before"))
	oneProduct := fmt.Sprintf("NEW.product_id = '%s'", ID(1))
	for name, c := range map[string]struct{ table, state, condition string }{
		"DiskFull":              {"events", "53100", oneProduct},
		"MissingPrivilege":      {"events", "42501", oneProduct},
		"ReadOnlyServer":        {"events", "25006", oneProduct},
		"StatementTimeout":      {"events", "57014", oneProduct},
		"Deadlock":              {"events", "40P01", oneProduct},
		"WraparoundProtection":  {"events", "54000", "true"},
		"ConstraintOnAllEvents": {"events", "23502", "true"},
		"TriggerOnAllUpdates":   {"superseded", "P0001", "true"},
	} {
		t.Run(name, func(t *testing.T) {
			injectFault(c.table, c.state, c.condition)
			content, err := decoder.Decode(Upsert(1, 2, "after").JSON())
			Must(t, err)
			event := &outbox.Event{ID: uuid.New(), Event: content}
			_, err = outbox.Append(t.Context(), f.Postgres, []*outbox.Event{event}, nil)
			Equal(t, fmt.Sprint("the error is returned: ", err), err != nil && strings.Contains(err.Error(), c.state), true)
			Equal(t, "rejected", Query[int](t, f.DB, "SELECT count(*) FROM relay.rejected"), 0)
			Equal(t, "products", Query[int](t, f.DB, "SELECT count(*) FROM relay.products"), 1)
		})
	}
	t.Run("IngesterReportsAndRecovers", func(t *testing.T) {
		injectFault("events", "23502", "true")
		f.Start("ingest")
		ids := f.Topic.Publish(t, Upsert(1, 2, "after").JSON())
		waitForSourceProblem(f, "the commit to Postgres")
		Exec(t, f.DB, "DROP FUNCTION fail CASCADE")
		f.WaitForStored(ids)
		Equal(t, "product", readCurrentName(f, 1), "after")
	})
}
