package rabbitmq

import (
	"fmt"
	"io"
	"text/tabwriter"

	"indexrelay/outbox"
)

// OutcomeCounts counts a queue's stored messages by outbox.AppendOutcome.
type OutcomeCounts struct {
	Current    int `json:"current"`
	Superseded int `json:"superseded"`
	Duplicate  int `json:"duplicate"`
	Rejected   int `json:"rejected"`
}

// Total returns the sum of the counts.
func (c OutcomeCounts) Total() int { return c.Current + c.Superseded + c.Duplicate + c.Rejected }

func (c *OutcomeCounts) addOutcome(outcome outbox.AppendOutcome) {
	switch outcome {
	case outbox.OutcomeCurrent:
		c.Current++
	case outbox.OutcomeSuperseded:
		c.Superseded++
	case outbox.OutcomeDuplicate:
		c.Duplicate++
	case outbox.OutcomeRejected:
		c.Rejected++
	}
}

// Print writes the counts to out as a table.
func (c OutcomeCounts) Print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "DRAINED\tCURRENT\tSUPERSEDED\tDUPLICATE\tREJECTED")
	fmt.Fprintf(table, "%d\t%d\t%d\t%d\t%d\n", c.Total(), c.Current, c.Superseded, c.Duplicate, c.Rejected)
	return table.Flush()
}

// MigrationResult describes the old queue and the steps that a migration completed.
type MigrationResult struct {
	From        string   `json:"from"`
	To          string   `json:"to"`
	Exchange    string   `json:"exchange"`
	RoutingKeys []string `json:"routing_keys"`
	DryRun      bool     `json:"dry_run"`
	Found       bool     `json:"found"`
	// Messages and Consumers are the old queue's counts at the start of the migration.
	Messages  int           `json:"messages"`
	Consumers int           `json:"consumers"`
	Drained   OutcomeCounts `json:"drained"`
	Deleted   bool          `json:"deleted"`
}

// Print writes the result to out as text.
func (r MigrationResult) Print(out io.Writer) error {
	switch {
	case !r.Found:
		fmt.Fprintf(out, "There is no queue %q: nothing to do.\n", r.From)
		return nil
	case r.DryRun:
		fmt.Fprintf(out, "Dry run. Queue %q has %d messages and %d consumers. A migration would:\n", r.From, r.Messages, r.Consumers)
		fmt.Fprintf(out, "  1. bind quorum queue %q to exchange %q with routing keys %q\n", r.To, r.Exchange, r.RoutingKeys)
		fmt.Fprintf(out, "  2. unbind %q from that exchange for those keys\n", r.From)
		fmt.Fprintln(out, "  3. drain it into the outbox, and delete it if it stays empty and unused")
		fmt.Fprintln(out, "AMQP cannot list bindings: check with `rabbitmqctl list_bindings` that it has no others.")
		return nil
	case r.Deleted:
		fmt.Fprintf(out, "Queue %q is deleted, and %q replaces it.\n", r.From, r.To)
	}
	return r.Drained.Print(out)
}
