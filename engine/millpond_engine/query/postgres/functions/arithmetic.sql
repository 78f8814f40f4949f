-- Arithmetic, mathematical functions and statistics. `definitions.py` describes the form of these files.

FUNCTION "/"(a int, b int) AS a // b;
FUNCTION "/"(a int|numeric, b int|numeric) AS pg._quotient(a, b);
FUNCTION "/"(a interval, b any) AS if(b = 0, error('SQLSTATE 22012: division by zero'), a / b);
FUNCTION "/"(a float, b any) AS a // b;
FUNCTION "/"(a any, b float) AS a // b;
-- The types are not known here, as within a lambda. `//` is right unless it would make floats of decimals.
FUNCTION "/"(a any, b any) AS if(main.regexp_matches(typeof(a) || typeof(b), 'DECIMAL|HUGEINT'),
    error('SQLSTATE 0A000: the type of a value in a division cannot be found; cast it'), a // b);
FUNCTION "%", mod(a float, b any) AS if(b = 0, error('SQLSTATE 22012: division by zero'), a % b);
-- PostgreSQL must be able to read these in a dump. See the dialect's pipeline/dumps.py.
FUNCTION _is_finite(x float) AS abs(x) < 'Infinity';
FUNCTION _is_finite(x any) AS 1 = 1;
FUNCTION "_float+"(a any, b any) AS CASE WHEN abs(a + b) = 'Infinity' AND pg._is_finite(a) AND pg._is_finite(b)
    THEN error('SQLSTATE 22003: value out of range: overflow') ELSE a + b END;
FUNCTION "_float-"(a any, b any) AS CASE WHEN abs(a - b) = 'Infinity' AND pg._is_finite(a) AND pg._is_finite(b)
    THEN error('SQLSTATE 22003: value out of range: overflow') ELSE a - b END;
FUNCTION "_float*"(a any, b any) AS CASE WHEN abs(a * b) = 'Infinity' AND pg._is_finite(a) AND pg._is_finite(b)
    THEN error('SQLSTATE 22003: value out of range: overflow') ELSE a * b END;
FUNCTION "_float/"(a any, b any) AS CASE WHEN abs(a // b) = 'Infinity' AND pg._is_finite(a) AND pg._is_finite(b)
    THEN error('SQLSTATE 22003: value out of range: overflow') ELSE a // b END;
ADD FUNCTION div(a int|numeric, b int|numeric) AS CAST(pg._quotient(a - a % b, b) AS DECIMAL(38, 0));
FUNCTION gcd(a int, b int) AS cast_to_type(gcd(a, b), a + b);
FUNCTION lcm(a int, b int) AS cast_to_type(lcm(a, b), a + b);
ADD FUNCTION "#"(a int, b int) AS xor(a, b);

-- PostgreSQL computes these to many digits for a numeric. Here they have the 15 digits of a float.
FUNCTION _numeric(x any) AS CAST(x AS DECIMAL(38, 16));
FUNCTION _positive(x any) AS
    if(x <= 0, error('SQLSTATE 2201E: cannot take logarithm of zero or a negative number'), CAST(x AS DOUBLE));
FUNCTION _finite(x any) AS if(isinf(x), error('SQLSTATE 22003: value out of range: overflow'), x);

FUNCTION sqrt, "|/"(x float|int) AS
    if(x < 0, error('SQLSTATE 2201F: cannot take square root of a negative number'), sqrt(x));
FUNCTION "|/"(x numeric) AS pg.sqrt(CAST(x AS DOUBLE));
FUNCTION sqrt(x numeric) AS pg._numeric(pg.sqrt(CAST(x AS DOUBLE)));
ADD FUNCTION "||/"(x float|int|numeric) AS cbrt(x);
FUNCTION ln(x float|int) AS ln(pg._positive(x));
FUNCTION ln(x numeric) AS pg._numeric(ln(pg._positive(x)));
FUNCTION log, log10(x float|int) AS log10(pg._positive(x));
FUNCTION log, log10(x numeric) AS pg._numeric(log10(pg._positive(x)));
FUNCTION log(base int|numeric, x int|numeric) AS pg._numeric(ln(pg._positive(x)) // ln(pg._positive(base)));
FUNCTION exp(x float|int) AS if(isinf(x), exp(x), pg._finite(exp(x)));
FUNCTION exp(x numeric) AS pg._numeric(exp(x));
FUNCTION _power(a any, b any) AS CASE
    WHEN a = 0 AND b < 0 THEN error('SQLSTATE 2201F: zero raised to a negative power is undefined')
    WHEN a < 0 AND b <> floor(b)
        THEN error('SQLSTATE 2201F: a negative number raised to a non-integer power yields a complex result')
    ELSE pg._finite(pow(a, b)) END;
FUNCTION "^", power, pow(a float|int, b float|int) AS pg._power(a, b);
FUNCTION "^", power, pow(a int|numeric, b int|numeric) AS pg._numeric(printf('%.15g', pg._power(a, b)));
FUNCTION "^", power, pow(a float|numeric, b float|numeric) AS pg._power(a, b);
FUNCTION asin(x float|int|numeric) AS if(abs(x) > 1, error('SQLSTATE 22003: input is out of range'), asin(x));
FUNCTION acos(x float|int|numeric) AS if(abs(x) > 1, error('SQLSTATE 22003: input is out of range'), acos(x));
ADD FUNCTION sind(x float|int|numeric) AS round(sin(radians(x)), 15);
ADD FUNCTION cosd(x float|int|numeric) AS round(cos(radians(x)), 15);

FUNCTION round(x float|int) AS round_even(CAST(x AS DOUBLE), 0);
FUNCTION round(x numeric, places int) AS round(x, places);
FUNCTION round(x int, places int) AS round(CAST(x AS DECIMAL(20, 0)), places);
FUNCTION trunc(x float|int) AS trunc(CAST(x AS DOUBLE));
FUNCTION trunc(x numeric, places int) AS trunc(x, places);
FUNCTION trunc(x int, places int) AS trunc(CAST(x AS DECIMAL(20, 0)), places);
FUNCTION ceil, ceiling(x float|int) AS ceil(CAST(x AS DOUBLE));
FUNCTION floor(x float|int) AS floor(CAST(x AS DOUBLE));
FUNCTION sign(x float|int) AS CAST(sign(x) AS DOUBLE);
FUNCTION sign(x numeric) AS CAST(sign(x) AS DECIMAL(1, 0));
ADD FUNCTION trim_scale(x int|numeric) AS x;
ADD FUNCTION width_bucket(x float|int|numeric, low float|int|numeric, high float|int|numeric, buckets int) AS CASE
    WHEN buckets <= 0 OR low = high THEN error('SQLSTATE 2201G: width_bucket needs buckets and two different bounds')
    WHEN if(low < high, x < low, x > low) THEN 0
    WHEN if(low < high, x >= high, x <= high) THEN CAST(buckets + 1 AS INTEGER)
    ELSE CAST(floor(pg."/"((x - low) * CAST(buckets AS BIGINT), high - low)) + 1 AS INTEGER) END;

FUNCTION avg(x int|numeric) AS pg._quotient(sum(x), count(x));
FUNCTION stddev, stddev_samp(x int|numeric) AS pg._numeric(stddev_samp(x));
FUNCTION stddev_pop(x int|numeric) AS pg._numeric(stddev_pop(x));
FUNCTION variance, var_samp(x int|numeric) AS pg._numeric(var_samp(x));
FUNCTION var_pop(x int|numeric) AS pg._numeric(var_pop(x));
ADD FUNCTION every(x bool) AS bool_and(x);

-- These check a value for a plain NUMERIC column. PostgreSQL takes 15 digits of a float.
FUNCTION _has_few_decimals(x any) AS main.regexp_matches(typeof(x), 'INT|,(\d|10)\)$');
FUNCTION _unrounded(x any) AS invoke(lambda _text: CASE
    WHEN length(rtrim(regexp_extract(_text, '\.(\d*)', 1), '0'))
        - coalesce(TRY_CAST(regexp_extract(_text, '[eE](.*)', 1) AS INTEGER), 0) > 10
    THEN error('SQLSTATE 22003: value "' || _text || '" would be rounded: a plain NUMERIC keeps 10 decimal places;'
        || ' round the value, or declare the column as NUMERIC(p, s)')
    ELSE _text END,
    if(typeof(x) = 'DOUBLE', printf('%.15g', TRY_CAST(CAST(x AS VARCHAR) AS DOUBLE)), CAST(x AS VARCHAR)));
