-- Creates a role for each job, with the minimum privileges that it needs. See docs/roles.md.
--
--     indexrelay migrate
--     psql "$ADMIN_URL" --single-transaction -v ON_ERROR_STOP=1 -f deploy/postgres/roles.sql
--
-- It is idempotent. The roles have no password yet: set each with psql's \password.
DO $$
DECLARE
    -- Roles are cluster-wide, so each installation in a cluster needs a different prefix.
    prefix constant text := 'indexrelay_';
    job text;
BEGIN
    FOREACH job IN ARRAY ARRAY['ingester', 'worker', 'operator', 'producer', 'monitor'] LOOP
        IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = prefix || job) THEN
            EXECUTE format('CREATE ROLE %I LOGIN', prefix || job);
        END IF;
        EXECUTE format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), prefix || job);
        PERFORM relay.grant_access(job, prefix || job);
    END LOOP;
END $$;
