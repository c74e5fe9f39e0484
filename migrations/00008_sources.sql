-- +goose Up
-- Events that lost a tie by delivery order. Once pruned, a replayed one would look like the latest.
ALTER TABLE relay.products ADD tied_events uuid[];

ALTER TABLE relay.broker_queues
    -- Every message that the queue has yet to deliver was published after those up to this position.
    ADD drained_epoch    bigint NOT NULL DEFAULT 0,
    ADD drained_seq      bigint NOT NULL DEFAULT 0,
    -- An exchange that did not exist until the ingester declared it, so it may be a misspelling.
    ADD created_exchange text NOT NULL DEFAULT '';

-- One row per process and source, for as long as that source keeps failing.
CREATE TABLE relay.source_failures (
    reporter      uuid PRIMARY KEY,
    source        text NOT NULL,
    error         text NOT NULL,
    stopped       boolean NOT NULL, -- the error ended the process
    failing_since timestamptz NOT NULL,
    expires_at    timestamptz NOT NULL
) WITH (fillfactor = 20);
