-- From names to OIDs and back, which is what the casts to and from regclass and similar types do.
--
-- DuckDB pastes a macro's arguments into its body, where the columns of a subquery could capture them.
-- So a function looks things up only in tables whose columns all have reserved names.

CREATE FUNCTION _fail(sqlstate text, message text) RETURNS text AS error('SQLSTATE ' || sqlstate || ': ' || message);

CREATE FUNCTION _quoted_text(content text) RETURNS text AS '''' || replace(content, '''', '''''') || '''';

CREATE FUNCTION _unquoted(word text) RETURNS text AS if(word[1] = '"', replace(word[2:-2], '""', '"'), word);

CREATE FUNCTION quote_ident(word text) RETURNS text AS {quoted_identifier};

CREATE FUNCTION parse_ident(dotted text, is_strict bool := true) RETURNS _text AS
    list_transform(regexp_extract_all(dotted, '"(?:[^"]|"")*"|[^."\s]+'),
        lambda part: if(part[1] = '"', _unquoted(part), _folded(part)));

CREATE FUNCTION _shown_name(schema_part text, name_part text, is_bare bool) RETURNS text AS
    if(is_bare, '', quote_ident(schema_part) || '.') || quote_ident(name_part);

-- DuckDB ignores case even in quoted names.
CREATE FUNCTION _name_key(dotted text) RETURNS text AS
    _folded(list_aggregate(parse_ident(dotted::VARCHAR), 'string_agg', chr(31)));

CREATE FUNCTION _name_keys(schema_part text, name_part text, is_bare bool) RETURNS SETOF text AS
    [if(is_bare, _folded(name_part), NULL), _folded(concat_ws(chr(31), schema_part, name_part)),
        _folded(concat_ws(chr(31), current_database(), schema_part, name_part))];

CREATE TABLE _class_names AS
SELECT c.oid AS _key, c.schema AS _schema, c.name AS _name,
    coalesce(s.rank = min(s.rank) OVER (PARTITION BY _folded(c.name)), false) AS _is_visible
FROM _classes c JOIN _schemas s ON s.oid = c.namespace;

CREATE VIEW _class_oids AS
SELECT _key AS _oid, main.unnest(_name_keys(_schema, _name, _is_visible)) AS _spelling FROM _class_names;

CREATE VIEW _type_names AS SELECT oid AS _key, sql_name AS _name, is_visible AS _is_visible FROM _types;

CREATE TABLE _type_oids AS
WITH spellings AS (
    SELECT oid, main.unnest(_name_keys(schema, name, is_visible) || [_name_key(sql_name)]) AS spelling FROM _types
    UNION ALL
    VALUES (23, 'int'), (701, 'float'), (1700, 'decimal')
)
SELECT spelling AS _spelling, min(oid) AS _oid FROM (
    FROM spellings
    UNION ALL SELECT array_oid, spelling || '[]' FROM spellings JOIN _types USING (oid) WHERE array_oid <> 0
) GROUP BY spelling;

CREATE VIEW _function_names AS
SELECT p.oid AS _key, s.name AS _schema, p.proname AS _name, s.rank IS NOT NULL AS _is_visible
FROM pg_proc p JOIN _schemas s ON s.oid = p.pronamespace;

CREATE VIEW _function_oids AS
SELECT _key AS _oid, main.unnest(_name_keys(_schema, _name, _is_visible)) AS _spelling FROM _function_names;

CREATE VIEW _schema_names AS SELECT oid AS _key, name AS _name FROM _schemas;

CREATE FUNCTION to_regclass(dotted text) RETURNS regclass AS
    (SELECT min(_oid) FROM _class_oids WHERE _spelling = _name_key(dotted));

CREATE FUNCTION to_regtype(dotted text) RETURNS regtype AS
    (SELECT _oid FROM _type_oids WHERE _spelling = _name_key(regexp_replace(dotted, '\s*\([\d, ]*\)', '')));

CREATE FUNCTION to_regproc(dotted text) RETURNS regproc AS
    (SELECT min(_oid) FROM _function_oids WHERE _spelling = _name_key(split_part(dotted, '(', 1)));

CREATE FUNCTION to_regnamespace(word text) RETURNS regnamespace AS
    (SELECT _key FROM _schema_names WHERE _folded(_name) = _name_key(word));

CREATE FUNCTION to_regrole(word text) RETURNS regrole AS
    (SELECT min(_key) FROM _role_names WHERE _folded(_name) = _name_key(word) AND _key <> 0);

CREATE FUNCTION _oid_or_fail(given text, found oid, sqlstate text, noun text) RETURNS oid AS
    coalesce(TRY_CAST(given AS INTEGER), found, if(given = '-', 0, NULL),
        _fail(sqlstate, noun || ' "' || given || '" does not exist'))::INTEGER;

CREATE FUNCTION _regclass_in(given text) RETURNS regclass AS
    _oid_or_fail(given::VARCHAR, to_regclass(given::VARCHAR), '42P01', 'relation');
CREATE FUNCTION _regtype_in(given text) RETURNS regtype AS _oid_or_fail(given, to_regtype(given), '42704', 'type');
CREATE FUNCTION _regproc_in(given text) RETURNS regproc AS _oid_or_fail(given, to_regproc(given), '42883', 'function');
CREATE FUNCTION _regnamespace_in(given text) RETURNS regnamespace AS
    _oid_or_fail(given, to_regnamespace(given), '3F000', 'schema');
CREATE FUNCTION _regrole_in(given text) RETURNS regrole AS _oid_or_fail(given, to_regrole(given), '42704', 'role');

CREATE FUNCTION _name_or_number(found text, id oid) RETURNS text AS coalesce(found, if(id = 0, '-', id::VARCHAR));

CREATE FUNCTION _regclass_out(id oid) RETURNS text AS
    _name_or_number((SELECT _shown_name(_schema, _name, _is_visible) FROM _class_names WHERE _key = id), id);
CREATE FUNCTION _regtype_out(id oid) RETURNS text AS
    _name_or_number((SELECT _name FROM _type_names WHERE _key = id), id);
CREATE FUNCTION _regproc_out(id oid) RETURNS text AS
    _name_or_number((SELECT _shown_name(_schema, _name, _is_visible) FROM _function_names WHERE _key = id), id);
CREATE FUNCTION _regnamespace_out(id oid) RETURNS text AS
    _name_or_number((SELECT quote_ident(_name) FROM _schema_names WHERE _key = id), id);
CREATE FUNCTION _regrole_out(id oid) RETURNS text AS
    _name_or_number(quote_ident(_role_name(id)), id);

CREATE FUNCTION pg_table_is_visible(id oid) RETURNS bool AS (SELECT _is_visible FROM _class_names WHERE _key = id);
CREATE FUNCTION pg_type_is_visible(id oid) RETURNS bool AS (SELECT _is_visible FROM _type_names WHERE _key = id);
CREATE FUNCTION pg_function_is_visible(id oid) RETURNS bool AS
    (SELECT _is_visible FROM _function_names WHERE _key = id);

-- Objects of these kinds exist only in pg_catalog, which is always on the search path.
CREATE FUNCTION pg_collation_is_visible(id oid) RETURNS bool AS id IS NOT NULL;
CREATE FUNCTION pg_conversion_is_visible(id oid) RETURNS bool AS id IS NOT NULL;
CREATE FUNCTION pg_opclass_is_visible(id oid) RETURNS bool AS id IS NOT NULL;
CREATE FUNCTION pg_opfamily_is_visible(id oid) RETURNS bool AS id IS NOT NULL;
CREATE FUNCTION pg_operator_is_visible(id oid) RETURNS bool AS id IS NOT NULL;
CREATE FUNCTION pg_statistics_obj_is_visible(id oid) RETURNS bool AS id IS NOT NULL;
CREATE FUNCTION pg_ts_config_is_visible(id oid) RETURNS bool AS id IS NOT NULL;
CREATE FUNCTION pg_ts_dict_is_visible(id oid) RETURNS bool AS id IS NOT NULL;
CREATE FUNCTION pg_ts_parser_is_visible(id oid) RETURNS bool AS id IS NOT NULL;
CREATE FUNCTION pg_ts_template_is_visible(id oid) RETURNS bool AS id IS NOT NULL;
