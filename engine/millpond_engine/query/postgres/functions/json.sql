-- JSON. Both types are DuckDB's JSON. A jsonb value has jsonb's text, and a cast to JSONB here only marks it as such.

FUNCTION _key_path(key any) AS '$."' || replace(replace(key, '\', '\\'), '"', '\"') || '"';
FUNCTION _index_path(position any) AS '$[' || if(position < 0, '#', '') || position || ']';
FUNCTION _step(x any, step any) AS if(json_type(x) = 'ARRAY',
    json_extract(x, pg._index_path(TRY_CAST(step AS INTEGER))), json_extract(x, pg._key_path(step)));
FUNCTION _unquoted(x any) AS json_extract_string(x, '$');
FUNCTION _require(x any, kind any) AS if(json_type(x) <> kind,
    error('SQLSTATE 22023: expected a JSON ' || lower(kind) || ', but found ' || pg._kind(x)), x);
FUNCTION _elements(x any) AS json_extract(x, '$[*]');
FUNCTION _array(items any) AS CAST('[' || pg._joined(
    list_transform(items, lambda _item: coalesce(CAST(_item AS VARCHAR), 'null')), ',') || ']' AS JSON);
-- An object's members as a list, and the object that has a list's members.
FUNCTION _members(x any) AS invoke(lambda _object: CASE WHEN _object IS NOT NULL THEN list_transform(
    list_zip(json_keys(_object), json_extract(_object, '$.*')), lambda _pair: {'key': _pair[1], 'value': _pair[2]}) END, x);
FUNCTION _object(members any) AS CAST('{' || pg._joined(list_transform(members, lambda _member:
    CAST(to_json(_member.key) AS VARCHAR) || ':' || coalesce(CAST(_member.value AS VARCHAR), 'null')), ',') || '}' AS JSON);
FUNCTION _jsonb_members(x any) AS list_transform(pg._members(pg._guarded(pg._require(x, 'OBJECT'))),
    lambda _each: {'key': _each.key, 'value': pg._jsonb_part(_each.value)});

-- `_jsonb` gives a document jsonb's text. DuckDB's VARIANT sorts the keys and keeps the last of each. Meanwhile each key
-- has its length in front, and each number is a string so that it keeps its digits. Both start with \u0000.
FUNCTION _jsonb(x any) AS CAST(pg._spaced(pg._lower_escapes(replace(replace(main.regexp_replace(
    CAST(CAST(variant_normalize(CAST(CAST('[' || pg._shielded(x) || ']' AS JSON) AS VARIANT)) AS JSON) AS VARCHAR)[2:-2],
    '"\\u0000(?:n([^"]*)"|(k)\d{8})', '\1' || chr(1) || '\2' || chr(1), 'g'), chr(1) || 'k' || chr(1), '"'), chr(1), ''))) AS JSONB);
FUNCTION _shielded(x any) AS pg._joined(list_transform(
    regexp_extract_all(CAST(x AS VARCHAR), '"(?:[^"\\]|\\.)*"(?:\s*:)?|-?\d[-+.\deE]*|[^"\d-]+'), lambda _token: CASE
        WHEN contains(_token, '\u0000') AND contains(replace(_token, '\\', ''), '\u0000')
            THEN error('SQLSTATE 22P05: \u0000 cannot be stored in jsonb')
        WHEN starts_with(_token, '"') THEN if(ends_with(_token, ':'),
            printf('"\u0000k%08d', strlen(pg._unquoted(rtrim(_token, ':')))) || _token[2:], _token)
        WHEN main.regexp_matches(_token, '^-?\d') THEN '"\u0000n' || pg._json_number(_token) || '"'
        WHEN main.regexp_matches(_token, '(?i)nan|inf|,\s*[\]}]')
            THEN error('SQLSTATE 22P02: invalid input syntax for type json')
        ELSE _token END), '');
FUNCTION _json_number(x any) AS if(main.regexp_matches(x, '[eE]|^-[0.]*$'), invoke(lambda _digits, _point: concat(
        if(main.regexp_matches(x, '^-[0.]*[1-9]'), '-', ''), main.regexp_replace(CASE
            WHEN abs(_point) > 1000 THEN error('SQLSTATE 22003: a number in a jsonb value is out of range')
            WHEN _point >= length(_digits) THEN rpad(_digits, _point, '0')
            WHEN _point > 0 THEN _digits[:_point] || '.' || _digits[_point + 1:]
            ELSE '0.' || repeat('0', -_point) || _digits END, '^0+(\d)', '\1')),
    replace(regexp_extract(x, '[\d.]+'), '.', ''),
    CAST(length(regexp_extract(x, '\d+')) + coalesce(TRY_CAST(regexp_extract(x, '[eE](.*)', 1) AS DOUBLE), 0) AS INTEGER)), x);
FUNCTION _lower_escapes(x any) AS invoke(lambda _text: if(contains(_text, '\u00'), pg._joined(list_transform(
    regexp_extract_all(_text, '\\u....|\\.|[^\\]+'), lambda _piece: if(starts_with(_piece, '\u'), lower(_piece), _piece)),
    ''), _text), x);
FUNCTION _jsonb_key(x any) AS if(CAST(pg._jsonb_shortest(x) AS VARCHAR) <> CAST(x AS VARCHAR),
    error('SQLSTATE 0A000: a number in a jsonb key cannot end with a zero after its point; write 1.0 as 1'), x);
FUNCTION _each_jsonb(items any) AS list_transform(items, lambda _each: pg._jsonb(_each));
-- DuckDB reads a fraction as a float. While it works on a document, numbers that would suffer by that are strings.
FUNCTION _guarded(x any) AS CAST(if(main.regexp_matches(CAST(x AS VARCHAR), '\.\d*0\b|[\d.]{16}|\.0000|[:,\[]\s*-?[\d.]+[eE]|-0\b'),
    replace(replace(replace(main.regexp_replace(CAST(x AS VARCHAR), '("(?:[^"\\]|\\.)*")|(-?\d[-+.\deE]*)',
        '\1' || chr(1) || '\2' || chr(2), 'g'), chr(1) || chr(2), ''), chr(1), '"\u0000'), chr(2), '"'),
    CAST(x AS VARCHAR)) AS JSON);
FUNCTION _unguarded(x any) AS main.regexp_replace(CAST(x AS VARCHAR), '"\\u0000([^"]*)"', '\1', 'g');
-- A part that DuckDB takes from a jsonb value has its keys in order, and lacks only its spaces.
FUNCTION _spaced(x any) AS
    rtrim(main.regexp_replace(x, '(?:"(?:[^"\\]|\\.)*"|[^",:])*(?:[,:]|$)', '\0 ', 'g'), ' ');
FUNCTION _jsonb_part(x any) AS CAST(pg._spaced(pg._unguarded(x)) AS JSONB);
FUNCTION _jsonb_part_text(x any) AS invoke(lambda _part: CASE
    WHEN starts_with(_part, '{') OR starts_with(_part, '[') THEN pg._spaced(pg._unguarded(_part))
    ELSE ltrim(pg._unquoted(_part), chr(0)) END, x);
-- A part of a json value keeps its text, which DuckDB would write anew. `_pieces` cuts an array into its elements, and an
-- object into its keys and values. A regular expression cannot count brackets, so this one spells out each level.
FUNCTION _pieces(x any) AS invoke(lambda _cut: if(list_has_any(_cut, ['[', '{']),
        error('SQLSTATE 0A000: a json value is nested more than 25 levels deep; cast it to jsonb'), _cut),
    regexp_extract_all(main.regexp_replace(CAST(x AS VARCHAR), '^\s*.', ''), '"(?:[^"\\]|\\.)*"|[^\s,:"\[\]{}]+|'
        || repeat('[\[{](?:"(?:[^"\\]|\\.)*"|[^"\[\]{}]|', 24) || '""' || repeat(')*[\]}]', 24) || '|[\[{]'));
-- These give the place among the pieces of a key's last value, and of an element.
FUNCTION _key_place(x any, key any) AS
    invoke(lambda _keys: 2 * (len(_keys) + 1 - list_position(list_reverse(_keys), key)), json_keys(x));
FUNCTION _index_place(x any, position any) AS
    if(main.regexp_matches(CAST(x AS VARCHAR), '^\s*\['), if(position < 0, position, position + 1), NULL);
FUNCTION _piece(x any, key text) AS pg._pieces(x)[pg._key_place(x, key)];
FUNCTION _piece(x any, position any) AS pg._pieces(x)[pg._index_place(x, position)];
FUNCTION _piece_along(x any, path any) AS list_reduce(path, lambda _found, _step: pg._pieces(_found)[
        coalesce(pg._key_place(_found, _step), pg._index_place(_found, TRY_CAST(_step AS INTEGER)))],
    trim(CAST(x AS VARCHAR), chr(9) || chr(10) || chr(13) || ' '));
FUNCTION _piece_text(x any) AS
    invoke(lambda _part: if(starts_with(_part, '"'), pg._unquoted(_part), nullif(_part, 'null')), x);
FUNCTION _member_pieces(x any) AS invoke(lambda _all: list_transform(range(2, len(_all) + 1, 2),
    lambda _at: {'key': pg._unquoted(_all[_at - 1]), 'value': _all[_at]}), pg._pieces(pg._require(x, 'OBJECT')));
FUNCTION _has_twice(x any, key text) AS if(len(string_split(CAST(x AS VARCHAR), CAST(to_json(key) AS VARCHAR))) = 2,
    false, 2 * list_position(json_keys(x), key) < pg._key_place(x, key));
FUNCTION _has_twice(x any, position any) AS false;
FUNCTION _edited(x any) AS pg._jsonb(pg._unguarded(x));
-- Two values are equal if their texts are, apart from the zeros that end a fraction.
FUNCTION _jsonb_identity(x any) AS
    main.regexp_replace(CAST(x AS VARCHAR), '("(?:[^"\\]|\\.)*")|(\.\d*[1-9])0+\b|\.0+\b', '\1\2', 'g');
FUNCTION _jsonb_shortest(x any) AS CAST(pg._jsonb_identity(x) AS JSONB);
-- `_jsonb_rank` orders any two values but two arrays or two objects. `_jsonb_order` goes on through their nodes.
FUNCTION _node_rank(x any) AS (list_position(['null', 'string', 'number', 'boolean', 'array', 'object'], pg._kind(x)),
    coalesce(TRY_CAST(x AS DOUBLE), 0), if(starts_with(x, '"'), pg._unquoted(x), pg._jsonb_identity(x)));
FUNCTION _jsonb_rank(x any) AS invoke(lambda _value: CASE
    WHEN _value = '[]' THEN (0, 0, '') WHEN _value IS NOT NULL THEN pg._node_rank(_value) END, CAST(x AS VARCHAR));
FUNCTION _jsonb_order(x any) AS invoke(lambda _whole: CASE
    WHEN main.regexp_matches(_whole, '^(\{|\[[^\]])')
        THEN pg._nodes(regexp_extract_all(_whole, '"(?:[^"\\]|\\.)*"|[^\s,:"\[\]{}]+|[\[\]{}]'))
    WHEN _whole IS NOT NULL THEN [(1, pg._jsonb_rank(_whole))] END, CAST(x AS VARCHAR));
-- To find their sizes, each array and object is written as an array that starts with the place of its first token.
FUNCTION _nodes(tokens any) AS invoke(lambda _tokens: list_sort(
    list_transform(list_filter(range(1, len(_tokens) + 1), lambda _at: _tokens[_at] NOT IN ('[', ']', '{', '}')),
        lambda _at: (_at, pg._node_rank(_tokens[_at])))
    || list_transform(list_filter(json_extract('[0' || pg._joined(list_transform(_tokens, lambda _token, _at: CASE
            WHEN _token IN ('[', '{') THEN ',[' || _at WHEN _token IN (']', '}') THEN ']' ELSE ',0' END), '') || ']', '$..*'),
        lambda _node: starts_with(_node, '[')), lambda _node: invoke(
            lambda _at: (_at, (if(_tokens[_at] = '[', 5, 6), CAST(json_array_length(_node) AS DOUBLE), '')),
            CAST(json_extract(_node, 0) AS BIGINT)))), tokens);
FUNCTION _spaced_array(items any) AS CAST('[' || pg._joined(items, ', ') || ']' AS JSON);
FUNCTION _spaced_object(members any) AS CAST('{' || pg._joined(members, ', ') || '}' AS JSON);
FUNCTION _json_text(x text) AS coalesce(CAST(to_json(x) AS VARCHAR), 'null');
FUNCTION _json_text(x json) AS coalesce(CAST(x AS VARCHAR), 'null');
FUNCTION _json_text(x any) AS coalesce(CAST(to_json(pg._json(x)) AS VARCHAR), 'null');
FUNCTION _json_texts(items any) AS list_transform(items, lambda _element: pg._json_text(_element));
FUNCTION _json_member(key any, value any) AS CAST(to_json(pg._json_key(key)) AS VARCHAR) || ' : ' || pg._json_text(value);

FUNCTION "->"(x jsonb, key text|int) AS pg._jsonb_part(pg._part(pg._guarded(x), key));
FUNCTION "->>"(x jsonb, key text|int) AS pg._jsonb_part_text(pg._part(pg._guarded(x), key));
ADD FUNCTION "#>"(x jsonb, path text[]) AS if(len(path) = 0, x, pg._jsonb_part(pg._along(pg._guarded(x), path)));
ADD FUNCTION "#>>"(x jsonb, path text[]) AS pg._jsonb_part_text(json(pg._along(pg._guarded(x), path)));
FUNCTION "->"(x json, key text|int) AS CAST(pg._piece(x, key) AS JSON);
-- DuckDB's own operator is faster, and is right for strings and integers.
FUNCTION "->>"(x json, key text|int) AS invoke(lambda _document: invoke(lambda _found: if(
    main.regexp_matches(_found, '^[\[{]|^-?\d+[.e]') OR pg._has_twice(_document, key),
    pg._piece_text(pg._piece(_document, key)), _found), pg._part_text(_document, key)), x);
FUNCTION "->", _part(x json|text, key text) AS json_extract(x, pg._key_path(key));
FUNCTION "->", _part(x json|text, position int) AS json_extract(x, pg._index_path(position));
FUNCTION "->"(x any, key any) AS json_extract(x, key);
FUNCTION _part_text(x any, key text) AS json_extract_string(x, pg._key_path(key));
FUNCTION _part_text(x any, position any) AS json_extract_string(x, pg._index_path(position));
FUNCTION "->>"(x text, key text|int) AS pg._part_text(x, key);
FUNCTION "->>"(x any, key any) AS json_extract_string(x, key);
FUNCTION _along(x any, path any) AS CAST(list_reduce(path,
    lambda _found, _step: CAST(pg._step(CAST(_found AS JSON), _step) AS VARCHAR), CAST(x AS VARCHAR)) AS JSON);
ADD FUNCTION "#>"(x json, path text[]) AS CAST(pg._piece_along(x, path) AS JSON);
ADD FUNCTION "#>>"(x json, path text[]) AS pg._piece_text(pg._piece_along(x, path));

FUNCTION _strings(x any) AS CASE json_type(x)
    WHEN 'OBJECT' THEN json_keys(x)
    WHEN 'ARRAY' THEN list_transform(
        list_filter(pg._elements(x), lambda _each: json_type(_each) = 'VARCHAR'), lambda _each: pg._unquoted(_each))
    WHEN 'VARCHAR' THEN [pg._unquoted(x)]
    ELSE if(x IS NULL, NULL, []) END;
ADD FUNCTION "?", jsonb_exists(x json, key text) AS CASE json_type(x)
    WHEN 'OBJECT' THEN list_contains(json_keys(x), key)
    WHEN 'ARRAY' THEN list_contains(pg._elements(x), to_json(key))
    ELSE json(x) = to_json(key) END;
ADD FUNCTION "?|", jsonb_exists_any(x json, keys text[]) AS list_has_any(pg._strings(x), keys);
ADD FUNCTION "?&", jsonb_exists_all(x json, keys text[]) AS list_has_all(pg._strings(x), keys);

-- Texts are joined, so that numbers keep their digits. Of two members with one key, the later stays.
FUNCTION _inside(x any) AS nullif(CAST(x AS VARCHAR)[2:-2], '');
FUNCTION _as_items(x any) AS if(json_type(x) = 'ARRAY', pg._inside(x), CAST(x AS VARCHAR));
FUNCTION _json_concat(a jsonb|json, b jsonb|json) AS pg._jsonb(CASE
    WHEN a IS NULL OR b IS NULL THEN NULL
    WHEN json_type(a) = 'OBJECT' AND json_type(b) = 'OBJECT' THEN '{' || concat_ws(',', pg._inside(a), pg._inside(b)) || '}'
    ELSE '[' || concat_ws(',', pg._as_items(a), pg._as_items(b)) || ']' END);
FUNCTION "-"(x json, key text) AS pg."-"(x, if(key IS NULL, NULL, [key]));
FUNCTION "-"(x json, position int) AS pg._edited(json_remove(pg._guarded(pg._require(x, 'ARRAY')), pg._index_path(position)));
FUNCTION "-"(x json, keys text[]) AS pg._edited(invoke(lambda _whole: CASE
    WHEN keys IS NULL THEN NULL
    WHEN json_type(_whole) = 'ARRAY' THEN pg._array(list_filter(pg._elements(_whole),
        lambda _each: json_type(_each) <> 'VARCHAR' OR NOT list_contains(keys, pg._unquoted(_each))))
    ELSE pg._object(list_filter(pg._members(pg._require(_whole, 'OBJECT')),
        lambda _old: NOT list_contains(keys, _old.key))) END, pg._guarded(x)));

-- This gives DuckDB's path for PostgreSQL's, in which a step is an index only where it meets an array.
FUNCTION _path(x any, path any) AS list_reduce(path, lambda _done, _step: _done || if(json_type(x, _done) = 'ARRAY',
    pg._index_path(CAST(_step AS INTEGER)), pg._key_path(_step))[2:], '$');
ADD FUNCTION "#-"(x json, path text[]) AS pg._edited(if(len(path) = 0, x, json_remove(pg._guarded(x), pg._path(x, path))));
-- This gives the path to which a value is to be written, or NULL if there is none.
FUNCTION _place(x any, path any, may_create any) AS invoke(lambda _parent: CASE
    WHEN len(path) = 0 THEN NULL
    WHEN json_exists(x, pg._path(x, path)) OR (may_create AND json_type(x, _parent) = 'OBJECT') THEN pg._path(x, path)
    WHEN may_create AND json_type(x, _parent) = 'ARRAY' THEN if(starts_with(path[-1], '-'),
        error('SQLSTATE 0A000: jsonb_set cannot add before the start of an array'), _parent || '[#]') END,
    pg._path(x, path[:-2]));
ADD FUNCTION jsonb_set(x json, path text[], replacement json, create_if_missing bool := true) AS
    pg._edited(invoke(lambda _whole, _where, _new: CASE
        WHEN _new IS NULL OR path IS NULL OR create_if_missing IS NULL THEN NULL
        WHEN json_type(_whole) NOT IN ('OBJECT', 'ARRAY') THEN error('SQLSTATE 22023: cannot set path in scalar')
        WHEN _where IS NULL THEN _whole
        ELSE json_set(_whole, _where, _new) END,
    pg._guarded(x), pg._place(x, path, create_if_missing), pg._guarded(replacement)));

ADD FUNCTION jsonb_insert(x json, path text[], addition json, insert_after bool := false) AS
    pg._edited(invoke(lambda _whole, _parent, _new: CASE
        WHEN _new IS NULL OR path IS NULL THEN NULL
        WHEN json_type(_whole, _parent) = 'ARRAY' THEN json_set(_whole, _parent, pg._array(pg._inserted(
            pg._elements(json_extract(_whole, _parent)), CAST(path[-1] AS INTEGER), CAST(insert_after AS INTEGER), _new)))
        WHEN json_type(_whole, _parent) IS DISTINCT FROM 'OBJECT' THEN _whole
        WHEN json_exists(_whole, pg._path(_whole, path)) THEN error('SQLSTATE 22023: cannot replace existing key')
        ELSE json_set(_whole, pg._path(_whole, path), _new) END,
    pg._guarded(x), pg._path(x, path[:-2]), pg._guarded(addition)));
FUNCTION _inserted(items any, position any, skipped any, item any) AS
    invoke(lambda _all, _before: _all[:_before] || [item] || _all[_before + 1:],
        items, greatest(position + if(position < 0, len(items), 0) + skipped, 0));

ADD FUNCTION json_typeof, jsonb_typeof(x json) AS pg._kind(x);
FUNCTION _kind(x any) AS CASE json_type(x)
    WHEN 'VARCHAR' THEN 'string' WHEN 'BIGINT' THEN 'number' WHEN 'UBIGINT' THEN 'number' WHEN 'DOUBLE' THEN 'number'
    ELSE lower(json_type(x)) END;
FUNCTION _json_scalar(x any, kind any) AS if(pg.jsonb_typeof(x) <> kind,
    error('SQLSTATE 22023: cannot cast jsonb ' || pg.jsonb_typeof(x) || ' to a ' || kind), CAST(x AS VARCHAR));
FUNCTION json_array_length(x json) AS pg.jsonb_array_length(x);
ADD FUNCTION jsonb_array_length(x json) AS CAST(json_array_length(pg._require(x, 'ARRAY')) AS INTEGER);
FUNCTION json_strip_nulls(x json) AS CAST(pg._unguarded(json_strip_nulls(pg._guarded(x))) AS JSON);
ADD FUNCTION jsonb_strip_nulls(x json) AS pg._edited(json_strip_nulls(pg._guarded(x)));
ADD FUNCTION json_array_elements(x json) SETOF value AS CAST(pg._pieces(pg._require(x, 'ARRAY')) AS JSON[]);
ADD FUNCTION jsonb_array_elements(x jsonb|json) SETOF value AS
    list_transform(pg._elements(pg._guarded(pg._require(x, 'ARRAY'))), lambda _each: pg._jsonb_part(_each));
ADD FUNCTION json_array_elements_text(x json) SETOF value AS
    list_transform(pg._pieces(pg._require(x, 'ARRAY')), lambda _each: pg._piece_text(_each));
ADD FUNCTION jsonb_array_elements_text(x jsonb|json) SETOF value AS
    list_transform(pg._elements(pg._guarded(pg._require(x, 'ARRAY'))), lambda _each: pg._jsonb_part_text(_each));
ADD FUNCTION json_object_keys(x json) SETOF AS json_keys(pg._require(x, 'OBJECT'));
ADD FUNCTION jsonb_object_keys(x jsonb|json) SETOF AS json_keys(pg._require(x, 'OBJECT'));
FUNCTION json_each(x json) SETOF key, value AS list_transform(pg._member_pieces(x),
    lambda _one: {'key': _one.key, 'value': CAST(_one.value AS JSON)});
ADD FUNCTION json_each_text(x json) SETOF key, value AS list_transform(pg._member_pieces(x),
    lambda _one: {'key': _one.key, 'value': pg._piece_text(_one.value)});
ADD FUNCTION jsonb_each(x jsonb|json) SETOF key, value AS pg._jsonb_members(x);
ADD FUNCTION jsonb_each_text(x jsonb|json) SETOF key, value AS list_transform(pg._members(pg._guarded(pg._require(x, 'OBJECT'))),
    lambda _one: {'key': _one.key, 'value': pg._jsonb_part_text(_one.value)});

-- `_json` is a value in the form that DuckDB's JSON functions must be given, to write what PostgreSQL writes.
FUNCTION _json(x text) AS x;
FUNCTION _json(x timestamp) AS replace(CAST(x AS VARCHAR), ' ', 'T');
FUNCTION _json(x timestamptz) AS main.regexp_replace(replace(CAST(x AS VARCHAR), ' ', 'T'), '([-+]\d\d)$', '\1:00');
FUNCTION _json(x float) AS if(isfinite(x), CAST(pg._text(x) AS JSON), to_json(pg._text(x)));
FUNCTION _json(x interval|bytea) AS pg._text(x);
FUNCTION _json(x timestamp[]|timestamptz[]|interval[]|bytea[]) AS list_transform(x, lambda _element: pg._json(_element));
FUNCTION _json(x any) AS x;
FUNCTION _json_key(x text) AS coalesce(x, error('SQLSTATE 22004: a JSON key cannot be null'));
FUNCTION _json_key(x any) AS pg._json_key(pg._text(pg._json(x)));
FUNCTION to_json, array_to_json, row_to_json(x any) AS CASE WHEN x IS NOT NULL THEN to_json(pg._json(x)) END;
ADD FUNCTION to_jsonb(x json) AS pg._jsonb(x);
ADD FUNCTION to_jsonb(x any) AS pg._jsonb(pg.to_json(x));
ADD FUNCTION jsonb_pretty(x jsonb|json) AS main.regexp_replace(pg._unguarded(json_pretty(pg._guarded(x))),
    '(?m)^( *)(.*[\[{])([\]}],?)$', '\1\2' || chr(10) || '\1\3', 'g');
ADD FUNCTION json_agg(x record|array) AS CAST('[' || pg._joined(pg._json_texts(list(x)), ', ' || chr(10) || ' ') || ']' AS JSON);
ADD FUNCTION json_agg(x any) AS pg._spaced_array(pg._json_texts(list(x)));
ADD FUNCTION jsonb_agg(x any) AS pg._jsonb(pg._spaced_array(pg._json_texts(list(x))));
ADD FUNCTION json_object_agg(key any, value any) AS
    CAST('{ ' || pg._joined(list(pg._json_member(key, value)), ', ') || ' }' AS JSON);
ADD FUNCTION jsonb_object_agg(key any, value any) AS
    pg._jsonb(pg._object(list({'key': pg._json_key(key), 'value': pg._json_text(value)})));
