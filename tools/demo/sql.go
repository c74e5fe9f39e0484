package demo

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/jackc/pgx/v5"
)

const lagQuery = `SELECT sink, pending, processing, dead, lag::interval(1), left(last_error, 50) AS last_error FROM relay.sink_lag ORDER BY sink`

// waitForDelivery waits until every published event is stored and the backlogs of sinks are empty.
func (d *demo) waitForDelivery(ctx context.Context, sinks ...string) error {
	return d.waitUntil(ctx, "delivery to "+strings.Join(sinks, " and "), func() (done bool, err error) {
		// This fails until one of the processes has created the schema.
		err = d.db.QueryRow(ctx, `
			SELECT (SELECT count(*) FROM relay.events) + (SELECT count(*) FROM relay.rejected) >= $1
			   AND (SELECT count(*) FROM relay.sink_lag WHERE sink = ANY($2) AND pending + processing = 0) = $3`,
			d.publishedCount, sinks, len(sinks)).Scan(&done)
		return done, err
	})
}

// printFailures prints the rejected messages and the dead rows, if there are any.
func (d *demo) printFailures(ctx context.Context) error {
	for _, query := range []string{
		`SELECT reason, count(*) FROM relay.rejected GROUP BY reason ORDER BY count DESC LIMIT 10`,
		`SELECT sink, product_id, last_error FROM relay.outbox WHERE status = 'dead' LIMIT 10`,
	} {
		table, rows, err := d.formatQuery(ctx, query)
		if err != nil {
			return err
		}
		if rows > 0 {
			d.Print(table)
		}
	}
	return nil
}

// printQuery runs statement and prints it with its result.
func (d *demo) printQuery(ctx context.Context, statement string) error {
	table, _, err := d.formatQuery(ctx, statement)
	if err == nil {
		d.Print(table)
	}
	return err
}

func (d *demo) formatQuery(ctx context.Context, statement string) (text string, count int64, err error) {
	// The simple protocol returns every value as the text that psql would print.
	rows, err := d.db.Query(ctx, statement, pgx.QueryExecModeSimpleProtocol)
	if err != nil {
		return "", 0, err
	}
	defer rows.Close()

	var out strings.Builder
	fmt.Fprintf(&out, "sql> %s;\n", statement)
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, column := range rows.FieldDescriptions() {
		fmt.Fprintf(table, "\t%s", column.Name)
	}
	for rows.Next() {
		fmt.Fprintln(table)
		for _, value := range rows.RawValues() {
			fmt.Fprintf(table, "\t%s", value)
		}
	}
	if err := rows.Err(); err != nil {
		return "", 0, err
	}
	err = table.Flush()
	return out.String(), rows.CommandTag().RowsAffected(), err
}
