-- Arrays, and the functions that return sets.

FUNCTION array_length(items array[], dimension int) AS
    CAST(nullif(CASE dimension WHEN 1 THEN len(items) WHEN 2 THEN len(items[1]) END, 0) AS INTEGER);
FUNCTION array_length(items array, dimension int) AS CAST(if(dimension = 1, nullif(len(items), 0), NULL) AS INTEGER);
ADD FUNCTION array_upper(items array, dimension int) AS pg.array_length(items, dimension);
ADD FUNCTION array_lower(items array, dimension int) AS if(pg.array_length(items, dimension) > 0, 1, NULL);
ADD FUNCTION cardinality(items array[]) AS pg.cardinality(flatten(items));
ADD FUNCTION cardinality(items array) AS CAST(len(items) AS INTEGER);
ADD FUNCTION array_ndims(items array[]) AS pg.array_ndims(items[1]) + 1;
ADD FUNCTION array_ndims(items array) AS if(len(items) > 0, 1, NULL);
FUNCTION array_cat(a array, b array) AS if(a IS NULL AND b IS NULL, NULL, list_concat(a, b));
ADD FUNCTION array_remove(items array, item any) AS list_filter(items, lambda _each: _each IS DISTINCT FROM item);
ADD FUNCTION array_replace(items array, old any, new any) AS
    list_transform(items, lambda _each: if(_each IS NOT DISTINCT FROM old, new, _each));
ADD FUNCTION array_positions(items array, item any) AS CAST(
    list_filter(range(1, len(items) + 1), lambda _index: items[_index] IS NOT DISTINCT FROM item) AS INTEGER[]);
ADD FUNCTION trim_array(items array, n int) AS if(n < 0 OR n > len(items),
    error('SQLSTATE 2202E: number of elements to trim must be within the array''s length'), items[1:len(items) - n]);
FUNCTION array_to_string(items array[], separator text) AS pg.array_to_string(flatten(items), separator);
FUNCTION array_to_string(items array, separator text, null_text text := NULL) AS if(separator IS NULL, NULL,
    pg._joined(list_transform(items, lambda _element: coalesce(pg._output(_element), null_text)), separator));
FUNCTION string_to_array(x text, separator text) AS CASE
    WHEN x = '' THEN [] WHEN separator = '' AND x IS NOT NULL THEN [x] ELSE string_split(x, coalesce(separator, '')) END;
ADD FUNCTION string_to_array(x text, separator text, null_text text) AS
    list_transform(pg.string_to_array(x, separator), lambda _each: nullif(_each, null_text));
FUNCTION "@>"(a array, b array) AS if(a IS NULL, NULL, list_has_all(a, b) AND list_count(b) = len(b));
FUNCTION "<@"(a array, b array) AS pg."@>"(b, a);

FUNCTION unnest(items array[]) SETOF AS flatten(items);
ADD FUNCTION string_to_table(x text, separator text) SETOF AS pg.string_to_array(x, separator);
FUNCTION generate_subscripts(items array, dimension int) SETOF AS
    CAST(range(1, pg.array_length(items, dimension) + 1) AS INTEGER[]);
FUNCTION generate_series(first int, last int, step int := 1) SETOF AS pg._integer_series(first, last, step);
FUNCTION generate_series(first int|numeric, last int|numeric, step int|numeric := 1) SETOF AS
    list_transform(range(CAST(floor(pg._quotient(last - first, step)) AS BIGINT) + 1), lambda _n: first + _n * step);
FUNCTION generate_series(first timestamptz|date, last timestamptz|date, step interval) SETOF AS
    main.generate_series(CAST(first AS TIMESTAMPTZ), CAST(last AS TIMESTAMPTZ), step);
FUNCTION generate_series(first timestamp|date, last timestamp|date, step interval) SETOF AS
    main.generate_series(CAST(first AS TIMESTAMP), CAST(last AS TIMESTAMP), step);
FUNCTION generate_series(first timestamptz|timestamp, last timestamptz|timestamp, step interval) SETOF AS
    main.generate_series(CAST(first AS TIMESTAMPTZ), CAST(last AS TIMESTAMPTZ), step);
ADD FUNCTION array_dims(items array[]) AS '[1:' || nullif(len(items), 0) || ']' || pg.array_dims(items[1]);
ADD FUNCTION array_dims(items array) AS '[1:' || nullif(len(items), 0) || ']';
ADD FUNCTION array_fill(item any, sizes int[]) AS if(len(sizes) = 1, list_transform(range(sizes[1]), lambda _each: item),
    error('SQLSTATE 0A000: array_fill supports one dimension'));
