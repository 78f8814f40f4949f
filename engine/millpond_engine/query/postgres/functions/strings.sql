-- Strings, patterns, and the conversions to and from text.

-- `_text` is the cast to text. `_output` is the form in which a value is sent, which differs only for a boolean.
FUNCTION _text(x text) AS x;
FUNCTION _text(x float) AS CASE
    WHEN isnan(x) THEN 'NaN'
    WHEN isinf(x) THEN if(x > 0, 'Infinity', '-Infinity')
    WHEN abs(x) >= if(typeof(x) = 'FLOAT', 1e6, 1e15) AND NOT contains(CAST(x AS VARCHAR), 'e') THEN
        rtrim(rtrim(main.regexp_replace(replace(CAST(x AS VARCHAR), '.', ''), '\d', '\0.'), '0'), '.')
        || printf('e+%02d', strpos(CAST(abs(x) AS VARCHAR), '.') - 2)
    ELSE main.regexp_replace(CAST(x AS VARCHAR), '\.0$', '') END;
FUNCTION _text(x interval) AS main.regexp_replace(main.regexp_replace(
    replace(CAST(x AS VARCHAR), 'month', 'mon'), '(-1 (?:year|mon|day))\b', '\1s', 'g'), '(-\d+ \w+ )(\d)', '\1+\2', 'g');
FUNCTION _text(x bytea) AS '\x' || lower(hex(x));
FUNCTION _text(x array[]) AS '{' || pg._joined(list_transform(x, lambda _element: pg._text(_element)), ',') || '}';
FUNCTION _text(x array) AS '{' || pg._joined(list_transform(x, lambda _element: coalesce(
    pg._quoted(pg._output(_element), '(?i)^$|^null$|[{},"\\\s]', '\\\0'), 'NULL')), ',') || '}';
FUNCTION _text(x record) AS error('SQLSTATE 0A000: a row cannot be converted to text; use to_json');
FUNCTION _text(x any) AS CAST(x AS VARCHAR);
FUNCTION _output(x text) AS x;
FUNCTION _output(x bool) AS CASE WHEN x THEN 't' WHEN NOT x THEN 'f' END;
FUNCTION _output(x any) AS pg._text(x);
FUNCTION _quoted(x any, special any, escaped any) AS
    if(main.regexp_matches(x, special), '"' || main.regexp_replace(x, '["\\]', escaped, 'g') || '"', x);
FUNCTION _joined(items any, separator any) AS
    if(list_count(items) = 0, '', list_aggregate(items, 'string_agg', separator));

FUNCTION _read_integer(x any) AS if(NOT main.regexp_full_match(x, '\s*[-+]?\d+\s*'),
    error('SQLSTATE 22P02: invalid input syntax for type integer: "' || x || '"'), x);
FUNCTION _read_boolean(x any) AS CASE
    WHEN main.regexp_full_match(x, '(?i)\s*(t|tr|tru|true|y|ye|yes|on|1)\s*') THEN true
    WHEN main.regexp_full_match(x, '(?i)\s*(f|fa|fal|fals|false|n|no|of|off|0)\s*') THEN false
    WHEN x IS NOT NULL THEN error('SQLSTATE 22P02: invalid input syntax for type boolean: "' || x || '"') END;
FUNCTION _read_bytea(x any) AS CASE
    WHEN starts_with(x, '\x') THEN unhex(x[3:])
    WHEN contains(x, '\') THEN error('SQLSTATE 0A000: bytea escapes are not supported; use the hex format')
    ELSE main.encode(x) END;
-- In DuckDB's dialect, any other text keeps DuckDB's meaning.
FUNCTION _hex_or_blob(x any) AS if(main.regexp_full_match(x, '\\x([[:xdigit:]]{2})*'), unhex(x[3:]), CAST(x AS BLOB));
FUNCTION _read_array(x any) AS if(NOT main.regexp_full_match(x, '\s*\{("([^"\\]|\\.)*"|[^{}"\\])*\}\s*'),
    error('SQLSTATE 22P02: malformed array literal: "' || x || '"'),
    list_transform(regexp_extract_all(x, '"(?:[^"\\]|\\.)*"|[^{},"\s](?:[^{},"]*[^{},"\s])?'), lambda _item: CASE
        WHEN _item[1] = '"' THEN main.regexp_replace(_item[2:-2], '\\(.)', '\1', 'g')
        WHEN upper(_item) <> 'NULL' THEN _item END));

FUNCTION "||"(a json, b json) AS pg._json_concat(a, b);
FUNCTION "||"(a bytea, b bytea) AS a || b;
FUNCTION "||"(a array, b array) AS pg.array_cat(a, b);
FUNCTION "||"(a array, b any) AS list_append(a, b);
FUNCTION "||"(a any, b array) AS list_prepend(a, b);
FUNCTION "||"(a text, b any) AS a || pg._text(b);
FUNCTION "||"(a any, b text) AS pg._text(a) || b;

FUNCTION length, char_length, character_length(x text) AS CAST(length(x) AS INTEGER);
FUNCTION length(x bytea) AS CAST(octet_length(x) AS INTEGER);
FUNCTION octet_length(x text) AS CAST(strlen(x) AS INTEGER);
FUNCTION octet_length(x bytea) AS CAST(octet_length(x) AS INTEGER);
FUNCTION bit_length(x text) AS CAST(bit_length(x) AS INTEGER);
FUNCTION strpos, position(x text, part text) AS CAST(strpos(x, part) AS INTEGER);
FUNCTION substring, substr(x text, start int) AS main.substring(x, if(start < 1, 1, start));
FUNCTION substring, substr(x text, start int, size int) AS
    if(size < 0, error('SQLSTATE 22011: negative substring length not allowed'), main.substring(
        x, if(start < 1, 1, start), if(start < 1, if(start + size < 1, 0, start + size - 1), size)));
ADD FUNCTION _substring_matching(x text, pattern text) AS if(main.regexp_matches(x, pattern, 's'),
    if(pg._groups(pattern) > 0, regexp_extract_all(x, pattern, 1, 's')[1], regexp_extract(x, pattern, 0, 's')), NULL);
FUNCTION split_part(x text, separator text, field int) AS CASE
    WHEN field = 0 THEN error('SQLSTATE 22023: field position must not be zero')
    WHEN x IS NULL OR separator IS NULL OR field IS NULL THEN NULL
    WHEN separator = '' THEN if(abs(field) = 1, x, '')
    ELSE split_part(x, separator, field) END;
FUNCTION lpad(x text, size int, fill text) AS if(fill = '', left(x, if(size < 0, 0, size)), lpad(x, size, fill));
FUNCTION rpad(x text, size int, fill text) AS if(fill = '', left(x, if(size < 0, 0, size)), rpad(x, size, fill));
ADD FUNCTION lpad(x text, size int) AS lpad(x, size, ' ');
ADD FUNCTION rpad(x text, size int) AS rpad(x, size, ' ');
ADD FUNCTION btrim(x text, characters text := ' ') AS trim(x, characters);
FUNCTION reverse(x text) AS
    if(strlen(x) > length(x), pg._joined(list_reverse(string_split(x, '')), ''), reverse(x));
FUNCTION trim(x text) AS trim(x, ' ');
FUNCTION ltrim(x text) AS ltrim(x, ' ');
FUNCTION rtrim(x text) AS rtrim(x, ' ');
-- Splitting at spaces is far quicker than by a pattern, and enough if no word follows any other character.
ADD FUNCTION initcap(x text) AS if(main.regexp_matches(x, '[^\pL\pN ]\pL'),
    pg._capitalized(regexp_extract_all(x, '[\pL\pN]+|[^\pL\pN]+'), ''), pg._capitalized(string_split(x, ' '), ' '));
FUNCTION _capitalized(words any, separator any) AS
    list_aggregate(list_transform(words, lambda _word: upper(_word[1]) || lower(_word[2:])), 'string_agg', separator);
FUNCTION to_hex(x int) AS lower(if(x < 0 AND typeof(x) <> 'BIGINT', right(to_hex(x), 8), to_hex(x)));
FUNCTION sha256(x bytea) AS unhex(sha256(x));
ADD FUNCTION encode(x bytea, form text) AS CASE lower(form)
    WHEN 'hex' THEN lower(hex(x))
    WHEN 'base64' THEN main.regexp_replace(to_base64(x), '(.{76})', '\1' || chr(10), 'g')
    ELSE error('SQLSTATE 0A000: encode supports hex and base64') END;
ADD FUNCTION decode(x text, form text) AS CASE lower(form)
    WHEN 'hex' THEN if(length(x) % 2 = 1, error('SQLSTATE 22023: odd number of hexadecimal digits'), unhex(x))
    WHEN 'base64' THEN from_base64(main.regexp_replace(x, '\s', '', 'g'))
    ELSE error('SQLSTATE 0A000: decode supports hex and base64') END;
FUNCTION _utf8(x any, encoding any) AS
    if(upper(encoding) IN ('UTF8', 'UTF-8'), x, error('SQLSTATE 0A000: the only encoding is UTF8'));
ADD FUNCTION convert_to(x text, encoding text) AS main.encode(pg._utf8(x, encoding));
ADD FUNCTION convert_from(x bytea, encoding text) AS main.decode(pg._utf8(x, encoding));
FUNCTION _literal(x any) AS
    if(contains(x, '\'), 'E', '') || '''' || replace(replace(x, '''', ''''''), '\', '\\') || '''';
ADD FUNCTION quote_literal(x any) AS pg._literal(pg._text(x));
ADD FUNCTION quote_nullable(x any) AS coalesce(pg.quote_literal(x), 'NULL');
FUNCTION _ordinal(n any) AS if(n % 100 // 10 = 1, 'th', coalesce(['st', 'nd', 'rd'][n % 10], 'th'));

FUNCTION _groups(pattern any) AS len(list_filter(
    regexp_extract_all(pattern, '\\.|\[\^?\]?[^\]]*\]|\(\??'), lambda _piece: _piece = '('));
FUNCTION regexp_matches(x any, pattern any, flags any := '') AS main.regexp_matches(x, pattern, 's' || flags);
ADD FUNCTION regexp_like(x text, pattern text, flags text := '') AS main.regexp_matches(x, pattern, pg._options(flags));
FUNCTION regexp_replace(x text, pattern text, replacement text, flags text := '') AS
    main.regexp_replace(x, pattern, replace(replacement, '\&', '\0'), pg._options(flags));
ADD FUNCTION regexp_count(x text, pattern text) AS CAST(len(regexp_extract_all(x, pattern, 0, 's')) AS INTEGER);
ADD FUNCTION regexp_substr(x text, pattern text) AS regexp_extract_all(x, pattern, 0, 's')[1];
FUNCTION _matches(x any, pattern any, options any) AS list_transform(
    range(1, len(regexp_extract_all(x, pattern, 0, options)) + 1), lambda _match: list_transform(
        range(least(pg._groups(pattern), 1), pg._groups(pattern) + 1),
        lambda _group: regexp_extract_all(x, pattern, CAST(_group AS INTEGER), options)[_match]));
ADD FUNCTION regexp_match(x text, pattern text, flags text := '') AS pg._matches(x, pattern, pg._options(flags))[1];
FUNCTION "regexp_matches by name"(x text, pattern text, flags text := '') SETOF AS
    pg._matches(x, pattern, pg._options(flags, 'g'))[1:if(contains(flags, 'g'), -1, 1)];
FUNCTION "regexp_full_match by name"(x any, pattern any, options any := 'c') AS main.regexp_full_match(x, pattern, options);
FUNCTION regexp_split_to_table(x text, pattern text) SETOF AS regexp_split_to_array(x, pattern);

-- DuckDB's parser reads SIMILAR TO as this function.
FUNCTION regexp_full_match(x any, pattern any) AS main.regexp_full_match(x, pg._similar_pattern(pattern), 's');
FUNCTION _similar_pattern(pattern any) AS pg._joined(list_transform(
    regexp_extract_all(pattern, '(?s)\\.|\[\^?\]?[^\]]*\]|.'), lambda _piece: CASE
        WHEN _piece = '%' THEN '.*'
        WHEN _piece = '_' THEN '.'
        WHEN _piece IN ('.', '^', '$') THEN '\' || _piece
        ELSE _piece END), '');

FUNCTION _any(tests any) AS list_reduce(tests, lambda _one, _other: _one OR _other, false);
FUNCTION _all(tests any) AS list_reduce(tests, lambda _one, _other: _one AND _other, true);
FUNCTION _likes(x any, patterns any) AS list_transform(patterns, lambda _pattern: like_escape(x, _pattern, '\'));
FUNCTION _ilikes(x any, patterns any) AS list_transform(patterns, lambda _pattern: ilike_escape(x, _pattern, '\'));
ADD FUNCTION "like any"(x text, patterns text[]) AS pg._any(pg._likes(x, patterns));
ADD FUNCTION "like all"(x text, patterns text[]) AS pg._all(pg._likes(x, patterns));
ADD FUNCTION "ilike any"(x text, patterns text[]) AS pg._any(pg._ilikes(x, patterns));
ADD FUNCTION "ilike all"(x text, patterns text[]) AS pg._all(pg._ilikes(x, patterns));
ADD FUNCTION "not like any"(x text, patterns text[]) AS NOT pg._all(pg._likes(x, patterns));
ADD FUNCTION "not like all"(x text, patterns text[]) AS NOT pg._any(pg._likes(x, patterns));
ADD FUNCTION "not ilike any"(x text, patterns text[]) AS NOT pg._all(pg._ilikes(x, patterns));
ADD FUNCTION "not ilike all"(x text, patterns text[]) AS NOT pg._any(pg._ilikes(x, patterns));
FUNCTION _matches_each(x any, patterns any, options any) AS
    list_transform(patterns, lambda _pattern: main.regexp_matches(x, _pattern, options));
ADD FUNCTION "~ any"(x text, patterns text[]) AS pg._any(pg._matches_each(x, patterns, 's'));
ADD FUNCTION "~ all"(x text, patterns text[]) AS pg._all(pg._matches_each(x, patterns, 's'));
ADD FUNCTION "~* all"(x text, patterns text[]) AS pg._all(pg._matches_each(x, patterns, 'si'));
ADD FUNCTION "!~ any"(x text, patterns text[]) AS NOT pg."~ all"(x, patterns);
ADD FUNCTION "!~* any"(x text, patterns text[]) AS NOT pg."~* all"(x, patterns);
ADD FUNCTION "!~ all"(x text, patterns text[]) AS NOT pg."~ any"(x, patterns);
ADD FUNCTION "!~* all"(x text, patterns text[]) AS NOT pg."~* any"(x, patterns);
ADD FUNCTION "~* any"(x text, patterns text[]) AS pg._any(pg._matches_each(x, patterns, 'si'));

FUNCTION _within_length(x any, size any, type_name any) AS CASE
    WHEN length(rtrim(x, ' ')) > size THEN error('SQLSTATE 22001: value too long for type ' || type_name || '(' || size || ')')
    ELSE left(x, size) END;
ADD FUNCTION get_byte(x bytea, position int) AS if(position < 0 OR position >= octet_length(x),
    error('SQLSTATE 2202E: index out of valid range'), CAST('0x' || hex(x[position + 1:position + 1]) AS INTEGER));

-- The name comes from `type_name` in casts.py, or from the translation of a catalog query. `x` may be an aggregate.
ADD FUNCTION pg_typeof(x any, type_name text) AS if(x IS NULL, type_name, type_name);
