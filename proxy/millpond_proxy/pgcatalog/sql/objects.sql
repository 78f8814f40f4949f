-- The current database's objects, with OIDs and PostgreSQL's names. Everything else is built on these.

-- An OID is a hash of the name, so that it outlives a restart and a full refresh, as DuckDB's own do not.
-- The low bits keep apart the kinds of object, and the names whose hashes collide. The OID that a name would
-- have alone is given to none of those, so origins.py can work it out without looking at the other names.
CREATE FUNCTION _slot(full_name text) RETURNS int8 AS (hash(full_name) % 33000000)::BIGINT;

CREATE FUNCTION _new_oid(kind_number int4, full_name text) RETURNS oid AS
    (16384 + _slot(full_name) * 64 + kind_number * 4 + if(
        count(*) OVER (ORDER BY _slot(full_name) ASC RANGE CURRENT ROW) = 1, 0,
        1 + row_number() OVER (ORDER BY _slot(full_name) ASC, full_name ASC)
            - rank() OVER (ORDER BY _slot(full_name) ASC)
    ))::INTEGER;

-- DuckDB and PostgreSQL ignore the case of ASCII letters only. For an ASCII name, `lower` is ten times as fast.
CREATE FUNCTION _folded(object_name text) RETURNS text AS
    if(strlen(object_name) = length(object_name), lower(object_name),
        main.translate(object_name, 'ABCDEFGHIJKLMNOPQRSTUVWXYZ', 'abcdefghijklmnopqrstuvwxyz'));

CREATE FUNCTION _relation_oid(schema_part text, name_part text) RETURNS oid AS
    _new_oid(1, _folded(schema_part || chr(31) || name_part));

CREATE FUNCTION _is_reserved(object_name text) RETURNS bool AS starts_with(_folded(object_name), '__millpond');

-- `rank` is the position in the search path, or NULL for a schema that is not on it.
CREATE TABLE _schemas AS
WITH own AS (
    SELECT oid AS source, if(schema_name = 'public', 'standard public schema', comment) AS comment,
        if(database_name = 'temp', 'pg_temp_1', schema_name) AS name,
        CASE WHEN database_name = 'temp' THEN 13001 WHEN schema_name = 'public' THEN 2200
            ELSE _new_oid(0, schema_name) END AS oid
    FROM duckdb_schemas()
    WHERE database_name IN (main.current_database(), 'temp') AND parent_schema IS NULL AND NOT _is_reserved(schema_name)
    UNION ALL
    VALUES (NULL, 'system catalog schema', 'pg_catalog', 11), (NULL, NULL, 'information_schema', 13000)
)
SELECT *, list_position(
    list_transform(['pg_temp_1', 'pg_catalog'] || main.current_schemas(false) || ['main'], lambda s: _folded(s)),
    _folded(name)) AS rank
FROM own;

-- A view's query must give its columns their names itself, since PostgreSQL shows no list of them.
CREATE FUNCTION _with_column_names(query_text text, listed text) RETURNS text AS
    if(listed = '', query_text, 'SELECT * FROM (' || query_text || ') AS named' || listed);

CREATE FUNCTION _without_note(query_text text) RETURNS text AS regexp_replace(query_text, _view_note(), '\1');

-- PostgreSQL must be able to read a cast to jsonb or char(n). See the dialect's postgres/declared.py.
CREATE FUNCTION _with_type_names(query_text text) RETURNS text AS
    replace(replace(query_text, '"system".main."json"', 'jsonb'), '"system".main.bpchar', 'bpchar');

-- `source` is DuckDB's OID of the schema. Its OID of a table would not do, because a refresh may change that.
-- A restricted user sees no more than the name and columns of a relation on which it has no privilege.
-- OFFSET 0 keeps the filter out of DuckDB's scan of its catalog, where it is evaluated a row at a time.
CREATE TABLE _relations AS
WITH own AS (
    SELECT schema_oid, table_name AS name, 'r' AS kind, comment, estimated_size AS row_count,
        column_count, NULL AS definition
    FROM duckdb_tables()
    UNION ALL
    SELECT schema_oid, view_name, 'v', comment, -1, column_count,
        _with_column_names(_without_note(regexp_extract(sql, '(?s)^(?:"[^"]*"|[^"])*? AS (.*);\s*$', 1)),
            regexp_extract(sql, '^(?:"[^"]*"|[^"])*?(?: AS |(\((?:"[^"]*"|[^")])*\)))', 1))
    FROM duckdb_views() WHERE NOT internal
    UNION ALL
    SELECT schema_oid, sequence_name, 'S', if(main.regexp_matches(comment, _sequence_note()), NULL, comment), 1, 0, NULL
    FROM duckdb_sequences()
    OFFSET 0
)
SELECT _relation_oid(s.name, own.name || if(own.kind = 'S', chr(31), '')) AS oid, own.schema_oid AS source,
    own.name, s.oid AS namespace, s.name AS schema, if(m.name IS NULL, own.kind, 'm') AS kind,
    NOT _is_restricted() OR g.name IS NOT NULL AS is_accessible,
    coalesce(own.comment, m.comment, t.comment) AS comment, if(is_accessible, own.row_count, -1) AS row_count, own.column_count,
    if(is_accessible, ' ' || _with_type_names(coalesce(m.definition, own.definition)) || ';', NULL) AS definition,
    coalesce(m.is_populated, true) AS is_populated, nullif(m.parameter, '') AS parameter
FROM own
JOIN _schemas s ON s.source = own.schema_oid
LEFT JOIN _materialized_views m ON own.kind <> 'S' AND _folded(m.schema) = _folded(s.name)
    AND _folded(m.name) = _folded(own.name)
LEFT JOIN _source_tables t ON own.kind = 'r' AND _folded(t.schema) = _folded(s.name)
    AND _folded(t.name) = _folded(own.name)
LEFT JOIN (SELECT DISTINCT schema, name FROM _grants WHERE grantee IN (current_user(), 'public')) g
    ON g.schema = _folded(s.name) AND g.name = _folded(own.name)
WHERE NOT _is_reserved(own.name)
UNION ALL BY NAME
SELECT *, if(schema = 'pg_catalog', 11, 13000) AS namespace, -1 AS row_count, true AS is_populated,
    true AS is_accessible
FROM _system_relations;

-- A jsonb, varchar(n) or char(n) column has a cast to that type around its default. See the dialect's postgres/declared.py.
-- The default of a timestamp(p) column rounds its value.
CREATE VIEW _unmarked_columns AS
SELECT * EXCLUDE (mark, rounding) REPLACE (CASE WHEN mark.type <> '' THEN nullif(mark.value, 'NULL')
        WHEN rounding.step <> '' THEN nullif(rounding.value, 'NULL') ELSE column_default END AS column_default),
    7 - length(nullif(rounding.step, '')) AS second_digits,
    contains(mark.type, 'json') AND starts_with(data_type, 'JSON') AS is_jsonb,
    TRY_CAST(mark.length AS INTEGER) AS max_length, contains(mark.type, 'bpchar') AS is_char
FROM (SELECT *, regexp_extract(coalesce(column_default, ''), _marked_default(), ['value', 'type', 'length']) AS mark,
    regexp_extract(coalesce(column_default, ''), _rounded_default(), ['step', 'value']) AS rounding
    FROM duckdb_columns());

CREATE TABLE _stored_columns AS
SELECT r.oid AS relation, c.column_name AS name, c.column_index AS position, c.comment, c.data_type, c.is_generated,
    NOT c.is_nullable AS is_required, a.name IS NOT NULL AS is_always, c.is_jsonb, c.is_char, c.max_length,
    c.second_digits,
    coalesce(c.generation_expression, CASE
        WHEN s.name IS NOT NULL THEN 'nextval(' || _quoted_text(_shown_name(s.schema, s.name, s.is_bare))
            || '::regclass)'
        WHEN regexp_full_match(c.column_default, 'nextval\(''[^'']*''\)')
            THEN regexp_replace(c.column_default[:-2], '"([a-z_][a-z0-9_]*)"', '\1', 'g') || '::regclass)'
        WHEN c.data_type = 'VARCHAR'
            THEN regexp_replace(c.column_default, '^(?:((?:''[^'']*'')+)|CAST\(((?:''[^'']*'')+) AS (?i:text|varchar)\))$',
                '\1\2::' || if(c.max_length IS NULL, 'text', if(c.is_char, 'bpchar', 'character varying')))
        WHEN regexp_full_match(c.column_default, '\(ARRAY\[(''[\w.-]+''(, )?)*\]\)') AND c.column_default NOT ILIKE '%null%'
            THEN _quoted_text('{' || regexp_replace(c.column_default[8:-3], '['' ]', '', 'g') || '}')
        WHEN regexp_full_match(c.column_default, '\(ARRAY\[.*\]\)')
            THEN c.column_default || '::' || replace(c.data_type, 'DOUBLE', 'FLOAT8')
        ELSE c.column_default END) AS expression
FROM _unmarked_columns c JOIN _relations r ON r.source = c.schema_oid AND r.name = c.table_name AND r.kind <> 'S'
LEFT JOIN _always_generated a ON a.schema = _folded(r.schema) AND a.table_name = _folded(r.name)
    AND a.name = _folded(c.column_name)
-- A default names a sequence of its own schema with that schema only if it is not on the search path.
LEFT JOIN (
    SELECT q.name, q.schema, q.namespace, n.rank IS NOT NULL AND n.name <> 'main' AS is_bare,
        'nextval(' || _quoted_text(main.unnest(list_distinct(
            [quote_ident(q.name), _shown_name(q.schema, q.name, false), '"' || q.schema || '"."' || q.name || '"']
        ))) || ')' AS call
    FROM _relations q JOIN _schemas n ON n.oid = q.namespace WHERE q.kind = 'S'
) s ON s.namespace = r.namespace AND s.call = c.column_default
WHERE NOT _is_reserved(c.column_name);

-- DuckDB does not say which named type an enum column has, so the labels decide.
CREATE VIEW _typed_columns AS
SELECT c.* EXCLUDE (is_jsonb, is_char, max_length, second_digits), CASE
        WHEN c.is_jsonb OR v.relation IS NOT NULL THEN if(t.oid = 199, 3807, 3802)
        WHEN c.is_char THEN if(t.oid = 1009, 1014, 1042)
        WHEN c.max_length IS NOT NULL THEN if(t.oid = 1009, 1015, 1043)
        ELSE coalesce(e.oid, t.oid) END AS type,
    coalesce(c.max_length + 4, c.second_digits::INTEGER, t.modifier) AS modifier
FROM _stored_columns c
JOIN _wire_types t USING (data_type)
LEFT JOIN _jsonb_view_columns v ON v.relation = c.relation AND v.position = c.position
LEFT JOIN (SELECT spelling, min(oid) AS oid FROM _enum_types GROUP BY spelling) e ON e.spelling = c.data_type;

-- Clients recognise a default as a constant by the cast that PostgreSQL shows after it.
CREATE TABLE _columns AS
SELECT c.* EXCLUDE (data_type) REPLACE (CASE
    WHEN c.is_always THEN NULL
    WHEN NOT regexp_full_match(c.data_type, '(DATE|TIME|UUID|INTERVAL|ENUM|JSON).*|.*\[\]') THEN c.expression
    WHEN regexp_full_match(c.expression, '(''[^'']*'')+') THEN c.expression || '::' || t.sql_name
    ELSE regexp_replace(c.expression, '^CAST\(((?:''[^'']*'')+) AS ([\w ]+)\)$', '\1::\2') END AS expression)
FROM _typed_columns c LEFT JOIN _types t ON t.oid = c.type
UNION ALL BY NAME
SELECT *, -1 AS modifier, false AS is_generated, false AS is_always FROM _system_columns;

CREATE TABLE _stored_constraints AS
SELECT r.oid AS relation, r.schema, r.name AS table_name, c.constraint_index AS position, c.expression,
    lower(c.constraint_type[1]) AS kind, c.constraint_column_names AS names, c.referenced_table,
    if(c.referenced_table IS NULL, NULL, r.schema) AS referenced_schema, c.referenced_column_names AS referenced_names,
    list_transform(c.constraint_column_indexes, lambda i: i + 1)::SMALLINT[] AS positions
FROM (FROM duckdb_constraints() WHERE constraint_type <> 'NOT NULL') c
JOIN (SELECT * EXCLUDE (kind) FROM _relations WHERE kind <> 'S') r
    ON r.source = c.schema_oid AND r.name = c.table_name;

CREATE TABLE _constraints AS
WITH own AS (
    SELECT c.* EXCLUDE (position), n.name, 'NO ACTION' AS on_update, 'NO ACTION' AS on_delete, false AS is_match_full,
        false AS is_deferrable, false AS is_deferred, '' AS clauses
    FROM _stored_constraints c JOIN _constraint_names n USING (relation, position)
    UNION ALL BY NAME
    SELECT k.*, r.oid AS relation, 'f' AS kind
    FROM _server_keys k JOIN _relations r ON _folded(r.schema) = _folded(k.schema)
        AND _folded(r.name) = _folded(k.table_name) AND r.kind = 'r'
)
SELECT *, if(kind IN ('p', 'u'), oid + 4, 0) AS index FROM (
    SELECT _new_oid(2, r.schema || '.' || r.name || '.' || own.name) AS oid, r.namespace,
        own.* REPLACE (r.schema AS schema, r.name AS table_name)
    FROM own JOIN _relations r ON r.oid = own.relation
);

-- A foreign key's parent has a constraint on the columns, or else only a unique index.
CREATE TABLE _foreign_keys AS
WITH folded AS (
    SELECT *, list_transform(if(kind = 'f', referenced_names, names), lambda n: _folded(n)) AS key_names
    FROM _constraints WHERE kind <> 'c'
)
SELECT DISTINCT ON (f.oid) f.oid, k.oid AS key, p.oid AS relation, coalesce(k.index, 0) AS index, k.name AS key_name,
    list_transform(f.key_names, lambda n: list_position(coalesce(k.key_names, f.key_names), n)) AS ordinals,
    coalesce(f.referenced_positions, list_select(k.positions, ordinals)) AS positions
FROM folded f
JOIN _relations p ON _folded(p.schema) = _folded(f.referenced_schema) AND _folded(p.name) = _folded(f.referenced_table)
    AND p.kind = 'r'
LEFT JOIN (FROM folded WHERE kind <> 'f') k ON k.relation = p.oid AND list_sort(k.key_names) = list_sort(f.key_names)
WHERE f.kind = 'f'
ORDER BY f.oid, k.kind ASC;

-- `keys` are as they would be written in CREATE INDEX.
CREATE TABLE _indexes AS
SELECT index AS oid, name, relation, table_name, namespace, schema, true AS is_unique, kind = 'p' AS is_primary,
    NULL::VARCHAR AS comment, list_transform(names, lambda n: quote_ident(n)) AS keys
FROM _constraints WHERE index <> 0
UNION ALL
SELECT _new_oid(4, r.schema || '.' || i.index_name), i.index_name, r.oid, r.name, r.namespace, r.schema, i.is_unique,
    false, i.comment,
    list_transform(i.expressions::VARCHAR[], lambda k: CASE
        WHEN k[1] <> '(' THEN quote_ident(_unquoted(k))
        WHEN regexp_full_match(k, '\(\w+\(.*\)\)') THEN k[2:-2]
        ELSE k END)
FROM duckdb_indexes() i JOIN _relations r ON r.source = i.schema_oid AND r.name = i.table_name AND r.kind <> 'S'
WHERE NOT _is_reserved(i.index_name);

CREATE TABLE _index_keys AS
SELECT i.oid AS index, i.relation, i.ordinal, i.key, coalesce(c.position, 0) AS position, coalesce(c.type, 25) AS type,
    coalesce(c.name, 'expr') AS name, coalesce(c.modifier, -1) AS modifier
FROM (SELECT oid, relation, main.unnest(keys) AS key, main.generate_subscripts(keys, 1) AS ordinal FROM _indexes) i
LEFT JOIN _columns c ON c.relation = i.relation AND _folded(c.name) = _folded(_unquoted(i.key));

CREATE TABLE _triggers AS
SELECT _new_oid(5, [r.schema, r.name, t.trigger_name]::VARCHAR) AS oid, r.oid AS relation, r.schema,
    t.trigger_name AS name, t.table_name, t.action_timing AS timing, t.event_manipulation AS event, t.for_each,
    t.comment, rtrim(t.sql, ';') AS definition
FROM duckdb_triggers() t JOIN _relations r ON r.source = t.schema_oid AND r.name = t.table_name AND r.kind <> 'S'
WHERE NOT _is_reserved(t.trigger_name);

CREATE VIEW _sequences AS
SELECT r.oid, r.schema, r.name,
    coalesce(TRY_CAST(main.regexp_extract(s.comment, _sequence_note(), 2) AS BIGINT), s.start_value) AS start_value,
    s.min_value, s.max_value, s.increment_by, s.cycle,
    if(r.is_accessible, s.last_value, NULL) AS last_value,
    main.regexp_extract(s.comment, _sequence_note(), 1) <> '' AS is_serial
FROM duckdb_sequences() s JOIN _relations r ON r.source = s.schema_oid AND r.name = s.sequence_name AND r.kind = 'S';

-- Of the columns that share a sequence, one owns it. See `owned_sequences` in the engine's writes/serials.py.
CREATE TABLE _sequence_columns AS
SELECT s.oid AS sequence, s.schema, s.name, c.relation, c.position, c.name AS column_name, c.is_always,
    s.is_serial AND row_number() OVER (PARTITION BY s.oid ORDER BY r.schema <> s.schema,
        NOT starts_with(s.name, r.name || '_' || c.name || '_seq'), r.name, c.name) = 1 AS is_serial
FROM (FROM _stored_columns WHERE starts_with(expression, 'nextval(''')) c
JOIN _relations r ON r.oid = c.relation
JOIN _sequences s ON _folded(s.name) = _folded(parse_ident(split_part(c.expression, '''', 2))[-1])
    AND _folded(s.schema) = _folded(coalesce(parse_ident(split_part(c.expression, '''', 2))[-2], r.schema));

CREATE TABLE _enums AS
SELECT _new_oid(6, s.name || '.' || t.type_name) AS oid, t.type_name AS name, s.oid AS namespace, s.name AS schema,
    s.rank, t.comment, t.labels
FROM duckdb_types() t JOIN _schemas s ON s.source = t.schema_oid
WHERE t.logical_type = 'ENUM' AND NOT t.internal AND NOT starts_with(t.type_name, '__pivot_enum')
    AND NOT _is_reserved(t.type_name);

CREATE VIEW _enum_types AS
SELECT oid + 4 * is_array::INTEGER AS oid, e.oid AS element, is_array, e.* EXCLUDE (oid),
    'ENUM(' || list_aggregate(list_transform(labels, lambda l: _quoted_text(l)), 'string_agg', ', ') || ')'
        || if(is_array, '[]', '') AS spelling
FROM _enums e, (VALUES (false), (true)) shapes(is_array);

CREATE TABLE _types AS
SELECT *, 11 AS namespace, 'pg_catalog' AS schema, true AS is_visible FROM _system_types
UNION ALL BY NAME
SELECT oid, namespace, schema, rank IS NOT NULL AS is_visible, if(is_array, '_', '') || name AS name,
    _shown_name(schema, e.name, rank IS NOT NULL) || if(is_array, '[]', '') AS sql_name,
    if(is_array, -1, 4) AS length, if(is_array, 'A', 'E') AS category, if(is_array, 0, oid + 4) AS array_oid,
    if(is_array, element, 0) AS element_oid, if(is_array, 'array_', 'enum_') AS function_stem
FROM _enum_types e;

CREATE TABLE _macros AS
SELECT _new_oid(8, [s.name, f.function_name, f.function_type, f.parameter_types::VARCHAR]::VARCHAR) AS oid,
    f.function_name AS name, s.oid AS namespace, s.name AS schema, s.rank, f.comment, f.parameters,
    f.macro_definition AS body, f.function_type = 'table_macro' AS returns_rows,
    coalesce(list_aggregate(
        list_transform(f.parameters, lambda p, i: concat_ws(' ', quote_ident(p), lower(f.parameter_types[i]))),
        'string_agg', ', '), '') AS arguments
FROM (FROM duckdb_functions() WHERE NOT internal AND function_type IN ('macro', 'table_macro')) f
JOIN _schemas s ON s.name = f.schema_name AND f.database_name = main.current_database()
WHERE NOT _is_reserved(f.function_name);

CREATE VIEW _classes AS
SELECT oid, name, namespace, schema, comment FROM _relations
UNION ALL
SELECT oid, name, namespace, schema, comment FROM _indexes;
