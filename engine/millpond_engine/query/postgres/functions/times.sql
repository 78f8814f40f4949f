-- Dates, times and intervals.

FUNCTION "-"(a date, b date) AS CAST(a - b AS INTEGER);
FUNCTION "-"(a time, b time) AS to_microseconds(epoch_us(a) - epoch_us(b));
-- DuckDB would count calendar days in the session's zone, and so miss a change to or from summer time.
FUNCTION "-"(a timestamptz, b timestamptz|timestamp|date) AS
    timezone('UTC', a) - timezone('UTC', CAST(b AS TIMESTAMPTZ));
FUNCTION "-"(a timestamp|date, b timestamptz) AS timezone('UTC', CAST(a AS TIMESTAMPTZ)) - timezone('UTC', b);
-- Where a field is negative, DuckDB would add the time before the months and the days.
FUNCTION _is_mixed(x any) AS pg._micros(x) <> 0 AND (pg._months(x) <> 0 OR day(x) <> 0);
FUNCTION _moved(x any, span any) AS if(pg._is_mixed(span),
    x + (to_months(pg._months(span)) + to_days(day(span))) + to_microseconds(pg._micros(span)), x + span);
FUNCTION "*"(a interval, b numeric) AS a * CAST(b AS DOUBLE);
FUNCTION "*"(a numeric, b interval) AS b * CAST(a AS DOUBLE);

FUNCTION _checked_unit(unit any) AS
    if(main.regexp_matches(unit, '(?i)^(cent|millenn|mils?$|c$)'),
        error('SQLSTATE 0A000: date_trunc does not support centuries or millennia'), unit);
FUNCTION date_trunc(unit text, x date) AS date_trunc(pg._unit(unit), CAST(x AS TIMESTAMPTZ));
FUNCTION date_trunc(unit text, x timestamp|timestamptz) AS date_trunc(pg._unit(unit), x);
ADD FUNCTION date_trunc(unit text, x timestamptz, zone text) AS
    pg.timezone(zone, date_trunc(pg._unit(unit), pg.timezone(zone, x)));
ADD FUNCTION date_bin(stride interval, x timestamp|timestamptz, origin timestamp|timestamptz|date) AS
    x - to_microseconds(((epoch_us(x) - epoch_us(cast_to_type(origin, x))) % pg._stride(stride) + pg._stride(stride))
        % pg._stride(stride));
FUNCTION _stride(x any) AS if(year(x) <> 0 OR month(x) <> 0 OR epoch_us(x) <= 0,
    error('SQLSTATE 0A000: the stride of date_bin must be positive, and have no months or years'), epoch_us(x));
FUNCTION timezone(zone text, x timestamptz) AS timezone(zone, x);
FUNCTION timezone(zone text, x date) AS timezone(zone, CAST(x AS TIMESTAMPTZ));
FUNCTION timezone(zone text, x any) AS timezone(zone, x);
FUNCTION timezone(east interval, x timestamptz|date) AS timezone('UTC', CAST(x AS TIMESTAMPTZ)) + east;
FUNCTION timezone(east interval, x timestamp) AS timezone('UTC', x - east);
FUNCTION age(a date|timestamp, b date|timestamp) AS age(CAST(a AS TIMESTAMP), CAST(b AS TIMESTAMP));

ADD FUNCTION make_interval(
    years int := 0, months int := 0, weeks int := 0, days int := 0, hours int := 0, mins int := 0,
    secs float|int|numeric := 0
) AS to_months(years * 12 + months) + to_days(weeks * 7 + days) + to_hours(hours) + to_minutes(mins)
    + to_microseconds(CAST(secs * 1000000.0 AS BIGINT));
FUNCTION _months(x any) AS year(x) * 12 + month(x);
FUNCTION _micros(x any) AS (hour(x) * 60 + minute(x)) * 60000000 + microsecond(x);
FUNCTION sum(x interval) AS to_months(CAST(sum(pg._months(x)) AS INTEGER)) + to_days(CAST(sum(day(x)) AS INTEGER))
    + to_microseconds(CAST(sum(pg._micros(x)) AS BIGINT));
FUNCTION _split_days(micros any) AS to_days(micros // 86400000000) + to_microseconds(micros % 86400000000);
FUNCTION _split_months(micros any) AS
    to_months(micros // 2592000000000) + pg._split_days(micros % 2592000000000);
ADD FUNCTION justify_hours(x interval) AS
    to_months(pg._months(x)) + pg._split_days(day(x) * 86400000000 + pg._micros(x));
ADD FUNCTION justify_days(x interval) AS
    pg._split_months((pg._months(x) * 30 + day(x)) * 86400000000) + to_microseconds(pg._micros(x));
ADD FUNCTION justify_interval(x interval) AS
    pg._split_months((pg._months(x) * 30 + day(x)) * 86400000000 + pg._micros(x));
FUNCTION _overlaps(a any, b any, c any, d any) AS CASE
    WHEN a IS NULL OR b IS NULL OR c IS NULL OR d IS NULL
        THEN if(least(a, b) > least(c, d) AND least(a, b) < greatest(c, d)
            OR least(c, d) > least(a, b) AND least(c, d) < greatest(a, b), true, NULL)
    ELSE least(a, b) = least(c, d) OR (least(a, b) < greatest(c, d) AND least(c, d) < greatest(a, b)) END;
ADD FUNCTION statement_timestamp, clock_timestamp() AS now();
FUNCTION current_timestamp(digits int) AS CAST(make_timestamptz(CAST(round(epoch_us(now()), digits - 6) AS BIGINT)) AS TIMESTAMPTZ);
FUNCTION localtimestamp(digits int) AS CAST(pg.current_timestamp(digits) AS TIMESTAMP);
FUNCTION _later(x time, micros any) AS if(epoch_us(x) + micros = 86400000000, TIME '24:00:00', x + to_microseconds(micros));
FUNCTION _later(x any, micros any) AS x + to_microseconds(micros);
-- PostgreSQL rounds a timestamp away from the year 2000.
FUNCTION _rounded_seconds(x time, digits any) AS pg._later(x, round(epoch_us(x), digits - 6) - epoch_us(x));
FUNCTION _rounded_seconds(x any, digits any) AS pg._later(x,
    coalesce(round(epoch_us(x) - 946684800000000, digits - 6) - (epoch_us(x) - 946684800000000), 0));
-- DuckDB has read `x` from `text`, and cut its seconds off after six decimals.
FUNCTION _with_rounding(x any, text any) AS pg._later(x, coalesce(CAST(
    round_even(TRY_CAST(regexp_extract(text, ':\d+(\.\d{7,})', 1) AS DOUBLE) * 1000000, 0) AS BIGINT)
    - TRY_CAST(regexp_extract(text, ':\d+\.(\d{6})', 1) AS BIGINT), 0));
FUNCTION isfinite(x interval) AS if(x IS NULL, NULL, true);

-- These respell a text in the form that DuckDB reads as PostgreSQL reads the original.
FUNCTION _read_interval(x any) AS CASE
    WHEN main.regexp_full_match(x, 'P(-?[\d.]+[YMWD])*(T(-?[\d.]+[HMS])+)?') THEN concat(
        replace(replace(replace(replace(split_part(x[2:], 'T', 1), 'Y', ' years '), 'M', ' months '), 'W', ' weeks '), 'D', ' days '),
        replace(replace(replace(split_part(x, 'T', 2), 'H', ' hours '), 'M', ' minutes '), 'S', ' seconds '))
    WHEN main.regexp_full_match(x, '\s*-?\d+-\d+\s*') THEN main.regexp_replace(x, '(-?)(\d+)-(\d+)', '\1\2 years \1\3 months')
    ELSE main.regexp_replace(main.regexp_replace(main.regexp_replace(x, '(?:\+|(-))\s*(\d)', '\1\2', 'g'),
        '^\s*(-?\d+)\s*$', '\1 seconds'), '^\s*(-?\d+) +(-?\d+:)', '\1 days \2') END;
FUNCTION _read_time(x any) AS if(main.regexp_matches(x, '(?i)\d\s*[ap]m\b'), invoke(lambda _time: printf('%02d:%s%s',
        CAST(_time.hour AS INTEGER) % if(CAST(_time.hour AS INTEGER) > 12, error('SQLSTATE 22008: the hour is out of range: "' || x || '"'), 12)
            + if(lower(_time.half) = 'p', 12, 0), _time.minute, _time.rest),
    regexp_extract(x, '(?i)^\s*(\d+):([\d:.]+)\s*([ap])m(.*)', ['hour', 'minute', 'half', 'rest'])), x);
-- DuckDB would read a year of one or two digits where PostgreSQL reads a month.
FUNCTION _read_day(x any) AS CASE
    WHEN main.regexp_full_match(x, '\d\d?[-/.]\d\d?[-/.]\d\d') THEN main.regexp_replace(x, '(\d+).(\d+).(\d+)',
        if(x[-2:] < '70', '20', '19') || '\3-\1-\2')
    WHEN main.regexp_matches(x, '^\d\d?[-/ ]\d\d?[-/ ]\d\d?\b') THEN error('SQLSTATE 22007: write the year with four digits: "' || x || '"')
    WHEN main.regexp_matches(x, '(?i)[a-z]{3}.*\d{4}$|^\d{4}.[a-z]{3}') THEN coalesce(strftime(try_strptime(
        main.regexp_replace(x, '[-, ]+', ' ', 'g'), ['%B %d %Y', '%b %d %Y', '%d %B %Y', '%d %b %Y', '%Y %b %d']), '%Y-%m-%d'), x)
    ELSE main.regexp_replace(main.regexp_replace(x, '^(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b', '\3-\1-\2'), '^(\d{4})(\d\d)(\d\d)\b', '\1-\2-\3') END;
-- PostgreSQL reads an abbreviation as a fixed offset. DuckDB reads some as regions with summer time.
-- To PostgreSQL, GMT+8 is west of Greenwich.
FUNCTION _read_zone(x any) AS CASE
    WHEN main.regexp_full_match(x, '[-+]\d(:\d\d)?') THEN x[1] || '0' || x[2:]
    WHEN main.regexp_matches(x, '^[-+]|^Z?$') THEN x
    WHEN main.regexp_full_match(x, '(?i)[a-z]+[-+]\d\d?(:\d\d)?') THEN if(contains(x, '+'), '-', '+')
        || lpad(regexp_extract(x, '\d+'), 2, '0') || regexp_extract(x, ':.*')
    WHEN pg._hours_west(x) IS NOT NULL THEN printf('%+03d', -pg._hours_west(x))
    WHEN main.regexp_full_match(x, '(?i)[a-z]{1,4}') AND upper(x) NOT IN ('UTC', 'GMT')
        THEN error('SQLSTATE 22007: the time zone "' || x || '" is not supported; give its full name or its offset')
    ELSE ' ' || x END;
FUNCTION _read_date(x any) AS if(x IS NULL OR main.regexp_full_match(x, '\d{4}-\d\d-\d\d([ T]\d\d:\d\d:[\d.]+([-+][\d:]+|Z)?)?'), x,
    invoke(lambda _parts: if(_parts.time = '', pg._read_day(trim(x, ' ')), concat(pg._read_day(_parts.day),
            if(_parts.era = '', ' ', ' (BC) '), main.regexp_replace(pg._read_time(_parts.time), '^(\d+:\d+)$', '\1:00'),
            pg._read_zone(_parts.zone))),
        regexp_extract(x, '(?i)^\s*(.*?)[ T]+(\d+:[\d:.]+(?:\s*[ap]m\b)?)\s*(.*?)\s*(\bbc)?\s*$', ['day', 'time', 'zone', 'era'])));
