-- +goose Up
-- Each job's rights, with those on the tables of migrations 7 and 8.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION relay.grant_access(job text, role_name name) RETURNS void
LANGUAGE plpgsql SET search_path = relay, pg_temp AS $$
DECLARE
    -- The views, and what relay.backlog reads as its caller. No column holds product text.
    watch text[] := ARRAY[
        'SELECT ON goose_db_version, sink_lag, sink_workers, vacuum_blockers, sinks, deferred',
        'SELECT ON installation, targets, sink_targets, source_failures',
        'SELECT (sink, product_id, status, background, due_at, changed_at) ON outbox',
        'SELECT (product_id) ON products',
        'SELECT (id) ON rejected',
        'SELECT (enqueued_at) ON inbox'];
    store text[] := ARRAY[
        'SELECT, INSERT ON events',
        'SELECT, INSERT, UPDATE ON products, outbox, broker_queues',
        'SELECT, INSERT, UPDATE (reason, source_time, source_epoch, source_seq) ON rejected',
        'INSERT, UPDATE, DELETE ON source_failures',
        'INSERT ON superseded, deferred'];
    deliver text[] := ARRAY[
        'SELECT ON events, products',
        'SELECT ON dead_rows',
        'SELECT, INSERT, UPDATE ON outbox, sinks, targets',
        'UPDATE (behind, behind_since, behind_evidence, replay_from, evidence_fence) ON installation',
        'INSERT, DELETE ON deferred',
        'SELECT, INSERT, UPDATE, DELETE ON workers'];
    rights text[] := CASE job
        WHEN 'producer' THEN ARRAY['EXECUTE ON FUNCTION enqueue(text)']
        WHEN 'monitor' THEN watch
        WHEN 'worker' THEN watch || deliver
        WHEN 'ingester' THEN watch || store || ARRAY[
            'SELECT, UPDATE (leased_until), DELETE ON inbox',
            'SELECT, UPDATE (since), DELETE ON superseded',
            'DELETE ON events']
        -- import and replay store events; rebuild and verify --repair deliver them.
        WHEN 'operator' THEN store || deliver || ARRAY[
            'SELECT ON ALL TABLES IN SCHEMA relay',
            'UPDATE (changed_at) ON deferred',
            'UPDATE (resumed_fence) ON installation',
            'DELETE ON sinks, targets, outbox, rejected']
    END;
    one text;
BEGIN
    IF rights IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE =
            format('the job must be ingester, worker, operator, producer or monitor, not %L', job);
    END IF;
    -- GRANT would take the name "public" for everyone.
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = role_name) THEN
        RAISE undefined_object USING MESSAGE = format('role %L does not exist', role_name);
    END IF;
    FOREACH one IN ARRAY rights || ARRAY['USAGE ON SCHEMA relay'] LOOP
        EXECUTE format('GRANT %s TO %I', one, role_name);
    END LOOP;
END $$;
-- +goose StatementEnd
