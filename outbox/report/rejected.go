package report

import (
	"context"
	"time"
	"uuid"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
	"indexrelay/outbox"
)

// RejectedMessage is a row of relay.rejected.
type RejectedMessage struct {
	ID         uuid.UUID `json:"id"`
	Source     string    `json:"source"`
	MessageID  string    `json:"message_id"`
	SourceTime time.Time `json:"-"`
	Epoch      int64     `json:"-"`
	Seq        int64     `json:"-"`
	ReceivedAt time.Time `json:"received_at"`
	Reason     string    `json:"reason"`
	// Body has up to RejectedPage.BodyBytes.
	Body []byte `json:"-"`
}

// Origin is where the message first came from.
func (m RejectedMessage) Origin() outbox.Origin {
	return outbox.Origin{Source: m.Source, MessageID: m.MessageID, SourceTime: m.SourceTime, Order: outbox.Order{Epoch: m.Epoch, Seq: m.Seq}}
}

const rejectedColumns = "id, source, message_id, source_time, source_epoch, source_seq, received_at, reason, "

// RejectedFilter selects rejected messages. An empty field matches all.
type RejectedFilter struct{ Cause, MessageID string }

// RejectedPage asks for rejected messages, newest first.
type RejectedPage struct {
	RejectedFilter
	// After is the last message of the page before, if there was one.
	After *RejectedMessage
	Limit int
	// BodyBytes is the most bytes to read of each body.
	BodyBytes int
}

// pageBytes limits the total size of a page's bodies.
const pageBytes = 8 << 20

// ListRejectedMessages returns a page; the one after the last is empty.
func ListRejectedMessages(ctx context.Context, db *postgres.DB, page RejectedPage) ([]RejectedMessage, error) {
	args := pgx.NamedArgs{
		"cause": postgres.SanitizeText(page.Cause), "message": postgres.SanitizeText(page.MessageID),
		"limit": page.Limit, "bodyBytes": page.BodyBytes, "pageBytes": pageBytes,
	}
	from, where, order := "relay.rejected", "true", "received_at DESC, id DESC"
	if page.MessageID != "" {
		from = "(SELECT * FROM relay.rejected WHERE message_id = @message OFFSET 0) m"
	}
	if page.After != nil {
		where = "(received_at, id) < (@afterTime, @afterID)"
		args["afterTime"], args["afterID"] = page.After.ReceivedAt, [16]byte(page.After.ID)
	}
	if page.Cause != "" {
		// A range, so that only the index by cause has this order: given cause = @cause, the planner
		// may look for a rare cause by walking every row by age. It has one upper end, since the scan
		// could start at the looser of two.
		upper := "cause <= @cause"
		if page.After != nil {
			upper = "(cause, received_at, id) < (@cause, @afterTime, @afterID)"
		}
		where, order = "cause >= @cause AND "+upper, "cause DESC, "+order
	}
	return db.QueryRows[RejectedMessage](ctx, postgres.AsyncCommit, "list rejected messages", `
		SELECT `+rejectedColumns+`substring(body FOR @bodyBytes::integer) FROM (
			SELECT *, sum(size) OVER (ORDER BY received_at DESC, id DESC) - size AS before FROM (
				SELECT *, least(octet_length(body), @bodyBytes::integer) AS size FROM `+from+` WHERE `+where+`
				ORDER BY `+order+` LIMIT @limit) r
		) r WHERE before < @pageBytes ORDER BY received_at DESC, id DESC`, args)
}

// FindRejectedMentions returns those of the latest thousand rejected messages that quote a product's
// id in their first 64 kB. Nothing indexes a body that could not be read.
func FindRejectedMentions(ctx context.Context, db *postgres.DB, productID string, limit int) ([]RejectedMessage, error) {
	return db.QueryRows[RejectedMessage](ctx, postgres.AsyncCommit, "search rejected messages", `
		SELECT `+rejectedColumns+`''::bytea
		FROM (SELECT * FROM relay.rejected ORDER BY received_at DESC, id DESC LIMIT 1000) r
		WHERE position($1::bytea IN substring(body FOR 65536)) > 0 LIMIT $2`, []byte(`"`+productID+`"`), limit)
}
