-- The functions that describe an object: its definition, comment and size.

CREATE FUNCTION format_type(id oid, type_modifier int4) RETURNS text AS
    CASE
        WHEN id IN (1700, 1231) AND type_modifier >= 4
            THEN 'numeric(' || ((type_modifier - 4) >> 16) || ',' || ((type_modifier - 4) & 65535) || ')'
                || if(id = 1231, '[]', '')
        WHEN id IN (1042, 1043) AND type_modifier >= 4
            THEN if(id = 1042, 'character(', 'character varying(') || (type_modifier - 4) || ')'
        WHEN id IN (1114, 1184) AND type_modifier >= 0
            THEN 'timestamp(' || type_modifier || if(id = 1114, ') without', ') with') || ' time zone'
        WHEN id IS NOT NULL THEN coalesce((SELECT _name FROM _type_names WHERE _key = id), if(id = 0, '-', '???'))
    END || coalesce((SELECT _note FROM _type_notes WHERE _key = type_modifier), '');

-- A constant, or a call of a sequence, is already in PostgreSQL's spelling and means the same in both dialects.
CREATE VIEW _expressions AS
SELECT expression FROM (
    SELECT expression FROM _columns UNION SELECT expression FROM _stored_constraints
    UNION SELECT key FROM _index_keys WHERE position = 0
)
WHERE NOT regexp_matches(expression, '^(''|nextval\(|-?[\d.]+$|(?i:true|false|null)$)');

-- A stored expression is its own text here, where PostgreSQL keeps a parse tree.
CREATE FUNCTION pg_get_expr(tree text, id oid, is_pretty bool := false) RETURNS text AS
    coalesce((SELECT _dumped FROM _dumped_expressions WHERE _text = tree::VARCHAR), tree::VARCHAR);

CREATE TABLE _named_relations AS
SELECT r.oid, r.schema, r.name, r.definition, n._is_visible, _shown_name(r.schema, r.name, false)
FROM _relations r JOIN _class_names n ON n._key = r.oid WHERE r.kind <> 'S' AND r.source IS NOT NULL;

-- An empty search path asks for a definition that means the same in any session, as a dump needs.
CREATE FUNCTION pg_get_viewdef(view_name regclass, is_pretty any := false) RETURNS text AS
    (SELECT if(current_setting('search_path') = '', _dumped, _text) FROM _view_queries WHERE _key = _regclass_in(view_name));

CREATE VIEW _rule_definitions AS
SELECT w.oid AS _key, 'CREATE RULE "_RETURN" AS ON SELECT TO ' || _shown_name(r.schema, r.name, false) || ' DO INSTEAD'
    || r.definition AS _text
FROM pg_rewrite w JOIN _relations r ON r.oid = w.ev_class;

CREATE FUNCTION pg_get_ruledef(id oid, is_pretty bool := false) RETURNS text AS
    (SELECT _text FROM _rule_definitions WHERE _key = id);

CREATE TABLE _index_definitions AS
SELECT i.oid AS _key, i.keys AS _keys, i.schema AS _schema, i.table_name AS _table, n._is_visible,
    'CREATE ' || if(i.is_unique, 'UNIQUE ', '') || 'INDEX ' || quote_ident(i.name) || ' ON ' AS _head,
    ' USING btree (' || k.listed || ')' AS _tail
FROM _indexes i JOIN _class_names n ON n._key = i.relation JOIN (
    SELECT index, string_agg(if(position = 0 AND _dumped IS NOT NULL, '(' || _dumped || ')', key), ', ' ORDER BY ordinal) AS listed
    FROM _index_keys LEFT JOIN _dumped_expressions ON _text = key GROUP BY index
) k ON k.index = i.oid;

CREATE FUNCTION pg_get_indexdef(id oid, key_number int4 := 0, is_pretty bool := false) RETURNS text AS
    (SELECT if(key_number = 0, _head || _shown_name(_schema, _table, is_pretty AND _is_visible) || _tail,
        coalesce(_keys[key_number::INTEGER], '')) FROM _index_definitions WHERE _key = id);

CREATE FUNCTION _name_list(words _text) RETURNS text AS
    '(' || list_aggregate(list_transform(words, lambda w: quote_ident(w)), 'string_agg', ', ') || ')';

CREATE TABLE _constraint_definitions AS
SELECT c.oid AS _key,
    CASE c.kind
        WHEN 'c' THEN 'CHECK (' || coalesce(d._dumped, c.expression) || ')'
        WHEN 'f' THEN 'FOREIGN KEY ' || _name_list(c.names) || ' REFERENCES '
            || _shown_name(n._schema, n._name, n._is_visible) || _name_list(c.referenced_names) || c.clauses
        ELSE if(c.kind = 'p', 'PRIMARY KEY ', 'UNIQUE ') || _name_list(c.names)
    END AS _text,
    if(c.expression[1] = '(', 'CHECK ' || c.expression, _text) AS _pretty_text
FROM _constraints c LEFT JOIN (SELECT _text AS expression, _dumped FROM _dumped_expressions) d USING (expression)
LEFT JOIN _foreign_keys f USING (oid) LEFT JOIN _class_names n ON n._key = f.relation;

CREATE FUNCTION pg_get_constraintdef(id oid, is_pretty bool := false) RETURNS text AS
    (SELECT if(is_pretty, _pretty_text, _text) FROM _constraint_definitions WHERE _key = id);

CREATE VIEW _trigger_definitions AS SELECT oid AS _key, definition AS _text FROM _triggers;

CREATE FUNCTION pg_get_triggerdef(id oid, is_pretty bool := false) RETURNS text AS
    (SELECT _text FROM _trigger_definitions WHERE _key = id);

CREATE VIEW _macro_definitions AS
SELECT oid AS _key, arguments AS _arguments, if(returns_rows, 'SETOF record', '"any"') AS _result,
    'CREATE OR REPLACE MACRO ' || _shown_name(schema, name, false) || '(' || arguments || ') AS '
        || if(returns_rows, 'TABLE ', '') || body || chr(10) AS _text
FROM _macros;

CREATE FUNCTION pg_get_functiondef(id oid) RETURNS text AS (SELECT _text FROM _macro_definitions WHERE _key = id);
CREATE FUNCTION pg_get_function_result(id oid) RETURNS text AS (SELECT _result FROM _macro_definitions WHERE _key = id);
CREATE FUNCTION pg_get_function_arguments(id oid) RETURNS text AS
    (SELECT _arguments FROM _macro_definitions WHERE _key = id);
CREATE FUNCTION pg_get_function_identity_arguments(id oid) RETURNS text AS pg_get_function_arguments(id);

CREATE VIEW _serial_sequences AS
SELECT relation AS _key, column_name AS _column, _shown_name(schema, name, false) AS _text FROM _sequence_columns
WHERE is_serial;

CREATE FUNCTION pg_get_serial_sequence(owner_name text, attribute_name text) RETURNS text AS
    (SELECT _text FROM _serial_sequences WHERE _key = _regclass_in(owner_name) AND _column = attribute_name);

CREATE VIEW _comments AS SELECT objoid AS _key, objsubid AS _position, description AS _text FROM pg_description;

CREATE VIEW _column_comments AS
SELECT relation AS _key, position AS _position, comment AS _text FROM _stored_columns WHERE comment IS NOT NULL;

-- No two objects share an OID, so the name of the catalog is not needed.
CREATE FUNCTION obj_description(id oid, catalog_name name := NULL) RETURNS text AS
    (SELECT _text FROM _comments WHERE _key = id AND _position = 0);

CREATE FUNCTION col_description(id oid, column_number int4) RETURNS text AS
    (SELECT _text FROM _column_comments WHERE _key = id AND _position = column_number);

-- The blocks that hold a table's rows as of the last checkpoint. DuckDB does not give the size of an index.
CREATE FUNCTION pg_relation_size(relation_name regclass, fork text := 'main') RETURNS int8 AS
    coalesce((SELECT _bytes FROM _sizes WHERE _key = _regclass_in(relation_name)), 0);
CREATE FUNCTION pg_table_size(relation_name regclass) RETURNS int8 AS pg_relation_size(relation_name);
CREATE FUNCTION pg_total_relation_size(relation_name regclass) RETURNS int8 AS pg_relation_size(relation_name);
CREATE FUNCTION pg_indexes_size(relation_name regclass) RETURNS int8 AS 0::BIGINT;

CREATE VIEW _database_sizes AS
SELECT [d.datname, d.oid::VARCHAR] AS _keys, s.block_size * s.total_blocks AS _bytes
FROM pg_database d JOIN pragma_database_size() s ON s.database_name = d.datname;

CREATE FUNCTION pg_database_size(name_or_oid any) RETURNS int8 AS
    (SELECT max(_bytes) FROM _database_sizes WHERE list_contains(_keys, name_or_oid::VARCHAR));

CREATE FUNCTION _rounded_size(bytes int8, unit int8) RETURNS text AS round(bytes / unit)::BIGINT::VARCHAR;

CREATE FUNCTION pg_size_pretty(bytes int8) RETURNS text AS
    list_transform([bytes::BIGINT], lambda size: CASE
        WHEN abs(size) < 10240 THEN size || ' bytes'
        WHEN abs(size) < 10485248 THEN _rounded_size(size, 1024) || ' kB'
        WHEN abs(size) < 10736893952 THEN _rounded_size(size, 1048576) || ' MB'
        WHEN abs(size) < 10994579406848 THEN _rounded_size(size, 1073741824) || ' GB'
        ELSE _rounded_size(size, 1099511627776) || ' TB'
    END)[1];

CREATE FUNCTION pg_relation_is_updatable(relation_name regclass, with_triggers bool) RETURNS int4 AS
    if(_is_writable(relation_name), 28, 0);

CREATE FUNCTION pg_column_is_updatable(relation_name regclass, column_number int2, with_triggers bool) RETURNS bool AS
    _is_writable(relation_name);

CREATE FUNCTION pg_get_keywords() RETURNS TABLE (word text, catcode char, catdesc text) AS
    (SELECT list({'word': keyword_name, 'catcode': upper(keyword_category[1]), 'catdesc': keyword_category}
        ORDER BY keyword_name ASC) FROM duckdb_keywords());

-- These describe things that a DuckDB database never has.
CREATE FUNCTION shobj_description(id oid, catalog_name name) RETURNS text AS NULL::VARCHAR;
CREATE FUNCTION pg_get_partkeydef(id oid) RETURNS text AS NULL::VARCHAR;
CREATE FUNCTION pg_get_partition_constraintdef(id oid) RETURNS text AS NULL::VARCHAR;
CREATE FUNCTION pg_get_function_sqlbody(id oid) RETURNS text AS NULL::VARCHAR;
CREATE FUNCTION pg_get_statisticsobjdef(id oid) RETURNS text AS NULL::VARCHAR;
CREATE FUNCTION pg_get_statisticsobjdef_columns(id oid) RETURNS text AS NULL::VARCHAR;
CREATE FUNCTION pg_tablespace_location(id oid) RETURNS text AS '';
CREATE FUNCTION pg_tablespace_size(name_or_oid any) RETURNS int8 AS NULL::BIGINT;
CREATE FUNCTION pg_relation_filepath(relation_name regclass) RETURNS text AS NULL::VARCHAR;
CREATE FUNCTION pg_relation_is_publishable(relation_name regclass) RETURNS bool AS false;
CREATE FUNCTION pg_stat_get_numscans(id oid) RETURNS int8 AS 0::BIGINT;
CREATE FUNCTION pg_partition_ancestors(relation_name regclass) RETURNS TABLE (relid regclass) AS []::INTEGER[];
CREATE FUNCTION pg_available_extensions_rows() RETURNS TABLE (name name, default_version text, comment text) AS
    (SELECT list({'name': extname, 'default_version': extversion, 'comment': NULL::VARCHAR}) FROM pg_extension);
CREATE FUNCTION pg_options_to_table(options _text) RETURNS TABLE (option_name text, option_value text) AS
    list_transform(options, lambda o: {'option_name': split_part(o, '=', 1),
        'option_value': regexp_extract(o, '=(.*)', 1)});
