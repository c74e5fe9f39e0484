-- +goose Up
CREATE TABLE relay.installation (
    singleton       boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    id              uuid NOT NULL,
    created_at      timestamptz NOT NULL,
    behind          boolean NOT NULL DEFAULT false, -- blocks every claim
    behind_since    timestamptz,
    behind_evidence text,
    replay_from     timestamptz,
    evidence_fence  bigint NOT NULL DEFAULT 0, -- the latest write that is known to be lost
    resumed_fence   bigint NOT NULL DEFAULT 0  -- the operator knows of any loss up to this fence
);

-- An existing installation derives its id, so that a backup from before this migration gets the same one.
INSERT INTO relay.installation (id, created_at)
SELECT coalesce(md5(min(registered_fence)::text)::uuid, gen_random_uuid()), least(max(last_heartbeat), now())
FROM relay.sinks;

-- Changes whenever committed data may have been lost: in a restart, a failover, a restore or a
-- clone. The timeline would miss a restored disk snapshot, and not every hosted Postgres shows it.
CREATE FUNCTION relay.get_lineage() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint::text
        || '/' || (SELECT oid FROM pg_database WHERE datname = current_database())::text
        || '/' || pg_relation_filenode('relay.installation')::text
$$;

CREATE FUNCTION relay.to_fence(at timestamptz) RETURNS bigint LANGUAGE sql STABLE
AS $$ SELECT (extract(epoch FROM at) * 1000000)::bigint $$;

-- One row per sink and index or collection that it has written to. Rows outlive their sink,
-- because the target keeps the counter.
CREATE TABLE relay.targets (
    sink           text COLLATE "C" NOT NULL, -- never a standby's name, so that a switch changes nothing here
    id             text NOT NULL,
    server         text NOT NULL DEFAULT '',
    shared         boolean NOT NULL DEFAULT false,
    access         text NOT NULL DEFAULT 'full', -- of the workers' credentials: full, no_metadata or scoped
    counter        bigint NOT NULL DEFAULT 0,    -- committed here, then stored in the target's metadata
    replay_from    timestamptz NOT NULL,         -- the source time of recent events, as of the counter
    lineage        text NOT NULL,                -- the last one under which a worker checked the target
    scan_pending   boolean NOT NULL DEFAULT false, -- its items have yet to be checked under that lineage
    adopted_fence  bigint NOT NULL,
    accepted_fence bigint NOT NULL,              -- items written up to this fence may be overwritten unread
    PRIMARY KEY (sink, id)
) WITH (fillfactor = 20);

CREATE VIEW relay.sink_targets AS
SELECT name, split_part(name, ':', 1) AS sink, registered_fence,
       CASE WHEN concrete = '' THEN identity ELSE substr(identity, length(concrete) + 2) END AS id
FROM relay.sinks WHERE identity <> '';

INSERT INTO relay.targets (sink, id, replay_from, lineage, adopted_fence, accepted_fence)
SELECT t.sink, t.id, i.created_at, '', t.registered_fence, relay.to_fence(i.created_at)
FROM relay.sink_targets t, relay.installation i ON CONFLICT DO NOTHING;

-- The fence of the row's last settled write. A constant default fills the existing rows with no rewrite.
-- +goose StatementBegin
DO $$ BEGIN
    EXECUTE format('ALTER TABLE relay.outbox ADD delivered_fence bigint DEFAULT %s',
        (SELECT relay.to_fence(created_at) FROM relay.installation));
END $$;
-- +goose StatementEnd
ALTER TABLE relay.outbox ALTER delivered_fence DROP DEFAULT;

ALTER TABLE relay.sinks
    ADD backfill_since timestamptz DEFAULT now(),
    ADD missing_fields text[]; -- listed fields that no product has; null until a worker has searched

-- +goose StatementBegin
CREATE FUNCTION relay.reset_sink_progress() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.backfill_after IS NULL AND NEW.backfill_after IS NOT NULL THEN
        NEW.backfill_since := now();
    END IF;
    IF NEW.fields <> OLD.fields THEN
        NEW.missing_fields := NULL;
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd

CREATE TRIGGER reset_sink_progress BEFORE UPDATE OF backfill_after, fields ON relay.sinks
    FOR EACH ROW EXECUTE FUNCTION relay.reset_sink_progress();

-- Products that await a backfill have waited since it began.
CREATE OR REPLACE VIEW relay.sink_lag AS
SELECT s.name AS sink, b.pending, b.processing, b.dead,
       greatest(statement_timestamp() - least(b.oldest, CASE WHEN s.backfill_after <
           (SELECT max(product_id) FROM relay.products) THEN s.backfill_since END), interval '0') AS lag,
       s.last_error, s.paused, s.last_heartbeat
FROM relay.sinks s, relay.backlog(s.name, s.backfill_after) b;
