-- +goose Up

-- The settings that only one kind of sink has, as a JSON object of strings. A default is left out.
ALTER TABLE relay.sinks ADD COLUMN options jsonb NOT NULL DEFAULT '{}';

-- An entry of known_settings ended in the quoted vector name and field. It now ends in the options.
UPDATE relay.sinks SET
    options = jsonb_strip_nulls(jsonb_build_object('vector_name', nullif(vector_name, ''), 'vector_field', nullif(vector_field, ''))),
    known_settings = array(
        SELECT coalesce(part[1] || coalesce(' vector_field=' || nullif(part[3], '""'), '')
                                || coalesce(' vector_name=' || nullif(part[2], '""'), ''), entry)
        FROM unnest(known_settings) entry,
            regexp_match(entry, '^(\S+ "(?:[^"\\]|\\.)*" \[[^]]*\]) ("(?:[^"\\]|\\.)*") ("(?:[^"\\]|\\.)*")$') part);

ALTER TABLE relay.sinks DROP COLUMN vector_name, DROP COLUMN vector_field;
