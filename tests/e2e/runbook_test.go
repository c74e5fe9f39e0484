package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	. "indexrelay/tests/relaytest"
)

// runbook runs the SQL statements of docs/operations.md in order.
type runbook struct {
	*Fixture
	statements [][]string
}

// runNext runs the next statement and returns a line for each row, or else its command tag.
func (b *runbook) runNext() string {
	b.T.Helper()
	statement := b.statements[0][1]
	b.statements = b.statements[1:]
	rows, err := b.DB.Query(b.T.Context(), statement, pgx.QueryExecModeSimpleProtocol)
	Must(b.T, err)
	var lines []string
	for rows.Next() {
		lines = append(lines, fmt.Sprintf("%s", rows.RawValues()))
	}
	Must(b.T, rows.Err())
	if !rows.CommandTag().Select() {
		return rows.CommandTag().String()
	}
	return strings.Join(lines, "\n")
}

func (b *runbook) expectNext(pattern string) {
	b.T.Helper()
	if got := b.runNext(); !regexp.MustCompile(pattern).MatchString(got) {
		b.T.Errorf("got %q, expected a match of %q", got, pattern)
	}
}

func TestRunbook_StatementsMatchDescriptions(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/operations.md")
	Must(t, err)
	b := &runbook{New(t), regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(string(page), -1)}
	b.Env["QDRANT_VECTOR_SIZE"] = "4"
	b.Start("run")
	short := Upsert(2, 1, "stove")
	short.Embedding = []float32{1}
	b.PublishRaw(Upsert(1, 1, "tent").JSON(), short.JSON(), []byte("{}"))
	b.WaitForDrain()
	b.WaitForCondition("SELECT bool_and(workers = 1) FROM relay.sink_workers")

	b.expectNext(`^\[opensearch 0 0 0 00:00:00 .*\n\[qdrant 0 0 1 00:00:00 `)
	b.expectNext(`^\[opensearch f 1 .*\n\[qdrant f 1 `)

	b.expectNext(`^UPDATE 1$`)
	b.Publish(Upsert(1, 2, "larger tent"))
	b.WaitForDrain("opensearch")
	Equal(t, "in the paused sink", b.GetQdrantName(ID(1)), "tent")
	b.expectNext(`^UPDATE 1$`)
	b.WaitForDrain()
	b.ExpectName(1, "larger tent")

	b.expectNext(`opensearch superseded .*\n.* qdrant superseded .*\n.* opensearch delivered .*\n.* qdrant delivered `)
	b.expectNext(`^\[product_id: missing 1\]$`)
	b.expectNext(`^\[qdrant wrong vector size 1\]$`)
	b.expectNext(`^UPDATE 1$`)

	for n, name := range []string{"larger tent", "stove"} {
		b.CallOpenSearch(http.MethodDelete, "/"+b.Name+"/_doc/"+ID(n+1), "")
		b.expectNext(`^UPDATE 2$`)
		b.WaitForDrain()
		Equal(t, "repaired", b.GetOpenSearchName(ID(n+1)), name)
	}

	blocker, err := b.DB.Begin(t.Context())
	Must(t, err)
	_, err = blocker.Exec(t.Context(), "SELECT pg_current_xact_id()")
	Must(t, err)
	b.expectNext(fmt.Sprintf(`\[transaction %d `, blocker.Conn().PgConn().PID()))
	Must(t, blocker.Rollback(t.Context()))
	Equal(t, "statements left untested", len(b.statements), 0)
}
