-- Each line is a select list, which is run over the table `sale`.
units / 2, units % 4, -units / 2, big / 7, small / 2, small + 1, small * units, 7 / 2, units / '2'
price / 2, round(price / 2, 2), price / 3, units / 2.0, 1 / price, rate / 7, price / rate, big / price, 1e3 / 7
weight / 2, units / weight, price / weight, weight * 2, price * price, rate * rate * rate, (price / 3) * (price / 7)
price / 3 / (price / 7), price % 2, mod(units, 4), div(price, 2), units # 5, units & 3, units | 8, abs(units), @ units
units / 0
price / 0
weight / 0
units % 0
price / units
wait / 0
sqrt(weight)
ln(units)
sqrt(abs(units)), sqrt(price), ln(price), log(price), log(2, 8), exp(1), exp(rate), cbrt(27), 2 ^ 10, power(price, 2), power(weight, 2), |/ 16
round(weight), round(units), round(price), round(price, 1), round(units, 1), round(12345, -2), trunc(price), trunc(price, 1), trunc(weight)
ceil(units), ceil(price), floor(price), floor(weight), sign(units), sign(price), gcd(units, 6), lcm(units, 6), pi(), degrees(weight)
width_bucket(price, 0, 20, 4), width_bucket(weight, 10, 0, 5), sind(30), cosd(60), greatest(units, price), least(units, small)
weight::int, price::int, 2.5::int, (-2.5)::int, units::numeric / 8, units::float8 / 8, units::bigint, units::boolean, is_open::int
coalesce(price / 3, rate), coalesce(units, 0), nullif(units, 0), CASE WHEN units > 0 THEN price / 7 ELSE rate END, price / 3 > rate
'1.7'::int
('1.' || id)::int
units = '1.7'
'maybe'::boolean
' 12 '::int, (id || '0')::int, 'yes'::boolean, 'off'::boolean, is_open = 'on', '1.5'::numeric, '1e2'::float8
units::text, price::text, weight::text, is_open::text, sold::text, paid::text, day::text, wait::text, raw::text
tags::text, sizes::text, ARRAY[true, NULL]::text, ARRAY[[1, 2], [3, 4]]::text, 1e15::float8::text, 'inf'::float8::text, interval '-1 day 1 hour'::text
shop::varchar(3), CAST(note AS varchar(5)), 12345::varchar(2), '{1,2}'::int[] AS pair, tags::text::text[], shop::bytea, '90'::interval
shop || units, weight || 'x', 'x' || is_open, day || shop, concat(shop, is_open, weight, NULL, tags), concat_ws('-', shop, price, is_open)
length(note), char_length(note), octet_length(note), bit_length(shop), length(raw), strpos(note, 'o'), position('o' IN note), ascii(shop)
substr(shop, -2), substr(shop, 0, 3), substr(shop, 2, 2), substring(shop FROM 2), substring(shop FOR 2), substr(shop, units), substr(shop, -5, 2)
substr(shop, 1, -1)
substring(note FROM '#([0-9]+)'), substring(note FROM '[a-z]+'), left(shop, -1), right(shop, -1), left(shop, 2), right(shop, 2), overlay(shop PLACING 'xx' FROM 2 FOR 1)
trim(note), btrim(note), btrim(shop, 'nh'), ltrim(note), rtrim(note), trim(BOTH 'n' FROM shop), lpad(shop, 7), rpad(shop, 7, 'ab'), lpad(shop, 2, '')
upper(note), lower(shop), initcap(note), initcap(shop || ' o''NEIL-x'), initcap(' 1A,  bC. #2d ' || shop), reverse(shop), repeat(shop, 2), replace(note, 'o', '0'), translate(shop, 'no', 'N'), md5(shop), chr(65), starts_with(shop, 'n')
split_part(note, ' ', 2), split_part(note, ' ', -1), split_part(note, '', 1), to_hex(units), to_hex(big)
encode(raw, 'hex'), encode(raw, 'base64'), decode('00ff', 'hex'), encode(sha256(raw), 'hex'), convert_to(shop, 'UTF8'), raw || '\x01', raw = '\x00ff'
format('%s has %L, %I %%', shop, note, 'Odd name'), format('%2$s %1$s', units, is_open)
note LIKE '%j\_doe%', note LIKE '%j_doe%', note NOT LIKE '%0\%%', note ILIKE 'REF%', note NOT ILIKE '%J\_%', note LIKE '%!_%' ESCAPE '!', note LIKE '%' || '\_' || '%'
shop SIMILAR TO '(n|S)%', shop NOT SIMILAR TO 'n_rth', shop SIMILAR TO 'n.rth', shop SIMILAR TO '[a-z]+', shop ~ 'or', shop ~* 'SO', shop !~ '^n', E'a\nb' ~ 'a.b'
shop LIKE ANY (ARRAY['n%', 'x']), shop NOT LIKE ALL (ARRAY['n%', 'x']), shop ILIKE ANY ('{s%}'), shop ~ ANY (ARRAY['^S'])
regexp_replace(note, '[aeiou]', '*'), regexp_replace(note, '(o)(.)', '\2\1\&', 'gi'), regexp_match(note, '(\w+)@(\w+)'), (regexp_match(note, '\d+'))[1]
regexp_split_to_array(shop, 'o'), regexp_count(note, 'o'), regexp_like(shop, 'N', 'i'), regexp_substr(note, '\d+')
regexp_matches(note, '#([0-9]+)')
regexp_matches(note, '(o)(x)?', 'g')
regexp_split_to_table(note, '\s+')
day - date '2020-01-01', day + 1, day - 1, day + interval '1 month', sold + wait, sold - timestamp '2020-01-01', paid - timestamptz '2023-01-01 00:00+00', sold + '1 day', day - '2020-01-01'
wait * 2, wait / 2, wait * 1.5, -wait, units * interval '1 hour', time '10:00' - time '08:30', age(sold, timestamp '2020-03-15'), age(day, date '2020-03-15')
date_trunc('month', day), date_trunc('week', sold), date_trunc('day', paid), date_trunc('quarter', sold)::date, date_trunc('day', paid, 'Asia/Tokyo'), date_bin('15 minutes', sold, timestamp '2001-01-01')
extract(year FROM day), extract(second FROM sold), extract(epoch FROM sold), extract(dow FROM day), extract(isodow FROM day), extract(week FROM day), extract(doy FROM day), extract(month FROM sold) / 2
date_part('hour', paid), date_part('milliseconds', sold), extract(epoch FROM wait), extract(day FROM wait), extract(hour FROM wait), extract(epoch FROM day), extract(epoch FROM paid), extract(century FROM day), extract(quarter FROM day)
paid AT TIME ZONE 'Europe/Oslo', paid AT TIME ZONE '+02', sold AT TIME ZONE 'UTC', sold AT TIME ZONE '-05:30', paid AT TIME ZONE 'CET', paid AT TIME ZONE interval '2 hours', day AT TIME ZONE 'UTC'
to_char(sold, 'YYYY-MM-DD HH24:MI:SS.MS'), to_char(day, 'FMDay, FMDDth Month YY'), to_char(paid, 'Mon DD HH12 am "Q"Q IYYY-IW D DY'), to_char(sold, 'yyyymm')
to_char(price, '999.9'), to_char(big, 'FM9,999,999,990'), to_char(units, '000'), to_char(price, 'FM990.00'), to_char(rate, 'FM99.999'), to_char(units * 1000, '999'), to_char(price, '9,999.99'), to_char(units, '99')
to_number('1,234.5', '9,999.9'), to_number('-12', '999'), to_date('2024-03-01', 'YYYY-MM-DD'), to_timestamp(86400), make_date(2024, 2, id)
make_interval(days => units), make_interval(1, 2, 0, 3, secs => 1.5), justify_hours(wait), justify_days(interval '65 days'), justify_interval(wait), interval '1' day
(day, day + 40) OVERLAPS (date '2023-02-01', date '2023-02-02'), (sold, interval '1 day') OVERLAPS (sold, sold), current_date > day, now() > paid, isfinite(day)
array_length(tags, 1), cardinality(tags), array_upper(sizes, 1), array_lower(sizes, 1), array_ndims(sizes), array_position(sizes, 1), array_positions(tags, 'red'), sizes[1], sizes[-1], sizes[0], sizes[2:3], sizes[:2]
array_remove(tags, NULL), array_remove(sizes, 1), array_replace(sizes, 1, 9), array_append(sizes, 1), array_prepend(0, sizes), array_cat(sizes, sizes), sizes || 4, 4 || sizes, sizes || '{7}', sizes || sizes
array_to_string(tags, ','), array_to_string(tags, ',', '*'), string_to_array(note, ' '), string_to_array('', ','), string_to_array(shop, NULL), string_to_array('a,b', ',', 'b')
tags @> ARRAY['red'], tags @> '{red}', sizes <@ ARRAY[1, 2, 3], sizes && '{5}', tags @> ARRAY[NULL]::text[], sizes = '{5}', 'red' = ANY (tags), units <> ALL (sizes), id = ANY ('{1,3}')
generate_series(1, units / 3)
generate_series(1, 2), unnest(sizes)
generate_series(day, day + 1, interval '1 day')
generate_series(0, 1, 0.5)
generate_subscripts(sizes, 1)
unnest(ARRAY[[1, 2], [3, 4]]) * 2
doc -> 'k', doc ->> 's', doc -> 'in' -> 'l' -> 1, doc -> 'in' -> 'l' ->> -1 IS NULL, doc ->> 'a.b', doc -> 'n', doc ->> 'n', doc -> 'k' = '1', doc ->> 's' || '!', doc['k'], (doc ->> 'k')::numeric / 2
doc #> '{in,l,2}', doc #>> '{in,l,0}', doc #>> ARRAY['t', '-1'], jsonb_extract_path(doc, 'in', 'l'), jsonb_extract_path_text(doc, 't', '0'), (doc -> 'k')::numeric
doc ? 't', doc ?| ARRAY['s', 'q'], doc ?& '{k,s}', doc -> 't' ? 'x', doc @> '{"k": 1}', doc @> '{"z": true}', doc @> '{"in": {"l": [{"z": true}, 10]}}', doc -> 't' @> '"x"', '{"k": 3.0}' <@ doc, doc @> jsonb_build_object('k', id)
doc || '{"k": 0, "new": null}', doc -> 't' || '["z"]', doc - 'k', doc - ARRAY['k', 's'], (doc -> 't') - 0, (doc -> 't') - 'y', doc #- '{in,l,0}', doc = '{ "k":3 }', '{"a": 1, "b": 2}'::jsonb = '{"b": 2, "a": 1}'
jsonb_set(doc, '{k}', '"new"'), jsonb_set(doc, '{in,l,9}', '1'), jsonb_set(doc, '{q}', 'null', false), jsonb_set(doc, '{q,r}', '1'), jsonb_strip_nulls(doc), jsonb_typeof(doc -> 'k'), jsonb_array_length(doc -> 't')
jsonb_array_length(doc)
jsonb_build_object('id', id, 'at', sold, 'paid', paid, 'tags', tags, 'doc', doc), json_build_array(price, shop, wait, is_open), to_jsonb(tags), to_json(shop), to_jsonb(day)
jsonb_array_elements_text(doc -> 't')
jsonb_array_elements(doc #> '{in,l}')
jsonb_object_keys(doc)
(shop, price) IS NULL, (shop, price) IS NOT NULL, (shop, units) = ('north', NULL), (units, price) < (4, 1), (units, price) >= (4, 1), (shop, units) <> ('north', 9), (shop, units) IN (('north', 4), (NULL, 0))
units BETWEEN SYMMETRIC 5 AND 0, units NOT BETWEEN SYMMETRIC 5 AND 0, units IN (4, NULL), units IS DISTINCT FROM 4, is_open IS NOT TRUE, num_nulls(shop, price), num_nonnulls(shop, price)
rank() OVER (ORDER BY price DESC), sum(units) OVER (ORDER BY price DESC), avg(price) OVER (PARTITION BY shop), ntile(2) OVER (ORDER BY id), lag(price) OVER (ORDER BY id) / 2, count(*) OVER ()
Units AS Mixed, units AS "Kept", (SELECT max(staff) FROM shop) / 2, (SELECT rent / units FROM shop WHERE name = sale.shop), EXISTS (SELECT 1), ARRAY(SELECT staff FROM shop ORDER BY rent DESC), 1, 'a', NULL::int, true
1.005::float8::numeric(10, 2), 1.1::real::numeric, (weight / 3)::numeric, coalesce(small, 1), greatest(small, 1), shop::name::text
'01/02/2024'::date, '20240102'::date, ('3/' || id || '/2024 10:00')::timestamp, day::text::date, sum(wait) OVER (ORDER BY id), sale IS NOT NULL, sale IS NULL
generate_series(1, 3, 0)
(doc || '{"zz": "a,b:", "b": {"yy": [1, 2], "z": 1}}')::text, (doc - 'in')::text, jsonb_build_object('id', id, 'c', note, 'a"', tags)::text, to_jsonb(tags)::text, jsonb_build_array()::text
json_build_object('id', id, 'c', note)::text, json_build_array(id, shop)::text, (json_agg(shop) OVER (ORDER BY id))::text, (jsonb_agg(doc) OVER (ORDER BY id))::text, jsonb_pretty(doc - 'in')
json_build_object('a', 'text', 'b', NULL, 'c', 1.5, 'd', json_build_array('x', true)), jsonb_build_object('a', (SELECT max(staff) FROM shop)), concat('a', NULL, 1)
day > '02/01/2023', sold < '20230201', coalesce(tags, '{}'), coalesce(price, '0'), sold - '2020-01-01', paid + '1 month'
doc - 'a' - 'k' - 's', doc || '{"a":1}' || '{"b":1}' || '{"c":1}' || doc, doc ? 'k', (doc -> 't') ? 'x', (doc -> 's') ? 'hey', (doc -> 'k') ? '1'
jsonb_insert(doc, '{in,l,-1}', '"x"', true), jsonb_insert(doc, '{in,l,0}', '1.0'), jsonb_insert(doc, '{in,l,9}', '1'), jsonb_insert(doc, '{q,r}', '1')
to_char(paid, 'OF TZH:TZM'), to_char(sold, 'HH12 a.m. P.M. TZ OF'), to_char(day, 'J TMMonth TMDy OF'), to_char(wait, 'YYYY-MM DD HH24:MI:SS'), to_char(-wait, 'YYYY-MM DD HH24:MI:SS')
to_char(units, 'S999'), to_char(units, '999MI'), to_char(units, '999PR'), to_char(units, '999S'), to_char(units, 'FMS999'), to_char(units, 'FM999MI'), to_char(units, 'FM999PR'), to_char(units * 100, 'S9'), to_char(units * 100, '9MI'), to_char(units * 100, '9PR')
to_char(price, 'L999D99'), to_char(price, '99.99 "EUR"'), to_char(weight, 'FM$990.00'), to_char(weight, '990.0 %'), to_char(weight, 'S990.0'), to_char(weight, '990.0PR'), to_char(price, 'fm9,990d00')
date 'January 8, 1999', date '1999-Jan-08', date '08-Jan-1999', date '8 March 2020', date '1/8/99', date '1/8/24', timestamp '3/12/1996 10:30 PM', timestamp '2024-03-01 12:00:01.5 am', time '4:05 PM', timestamp 'Jan 5 2020 9:00'
timestamptz '2024-07-01 10:00 PST', timestamptz '2024-07-01 10:00:00 CET', timestamptz '2022-12-31 01:00 -8', timestamptz '2022-12-31 01:00+05:30', timestamptz '2022-12-31T01:00Z', timestamptz '2022-12-31 01:00 utc'
sold > '1/31/2023 9:00 AM', paid < '2023-03-25 17:00 PDT', '2100-01-01 00:00:00-05' AT TIME ZONE 'US/Eastern', '2020-01-01 10:00' at time zone '+02', (day::text || ' 10:00 PM')::timestamp, note::text is null, 'infinity'::timestamp, 'epoch'::timestamptz
interval 'P1Y2M3DT4H5M6.5S', interval 'PT-90M', interval 'P2W', interval '1 2:03:04', wait > '-1 day'
current_timestamp(0) is null, localtimestamp(3) is null, text(units), int4(price), float8(units), date(sold), date(paid), date('2020-01-02'), paid::time
get_byte('\x01ff', 1), array_dims(sizes), array_fill(0, array[3]), isfinite(wait)
row_to_json(row(1, 'a', sold)), to_json(row(id, row(day))), to_jsonb(weight), json_build_object('r', row(1))
format('%10s|%-10s|%2s', shop, units, shop), note ~ '\mfor\M', note ~ '\bfor\b', regexp_replace(note, '\yfor\y', 'x'), substring(note from '\y\d+\y')
shop::char(7) || '|', length(shop::char(7)), 'a'::char(3) = 'a  '::char(3), shop::char(7) = 'north  ', 1.23456::decimal, weight::dec
lag(price, 1, 0.125) OVER (ORDER BY id), lead(units, 1, 0.5) OVER (ORDER BY id), lag(units, 1, 0) OVER (ORDER BY id), 'today'::date = current_date, 'yesterday'::date < 'tomorrow'::date, row_to_json(sale)
count(*) OVER (PARTITION BY date_trunc('month', sold)), to_number('20km', '99D9'), to_number('23.4 km', '99D9'), to_number('5 minutes', '99')
pg_typeof(doc)::text, pg_typeof(price / 2)::text, pg_typeof(tags)::text, pg_typeof(sold)::text, pg_typeof(paid)::text, pg_typeof(weight)::text, pg_typeof(big)::text, pg_typeof(raw)::text
weight * 1e308::float8
weight / 1e-320::float8
weight * weight + weight * 2 - weight / 0.5, 'inf'::float8 * 2, 1.1::real = 1.1, 1.1::real > 1.1, nullif(units, 9.0)
sold::timestamp(1), paid::timestamptz(0), '10:00:00.567'::time(2), '2020-01-01 10:00:00.1234567'::timestamp, ('10:00:00.123456' || id * 2 + 2)::time
day + interval '1 month - 1 day', interval '1-2', '2020-01-01'::timestamp(6) with time zone
substring('abcd' FROM 'a|ab|abc'), regexp_replace('https://a', '^(http|https)', ''), regexp_replace(note, '^\s*|\s*$', '', 'g'), note ~ ('\y' || 'two'), substring(note FROM 'e.*? ')
ROW(id, note, NULL::int, tags, ROW(1, '')), ARRAY[ROW(id, shop)], ARRAY[[id, NULL], [2, 3]], ARRAY[[note], ['']], (ARRAY[[1, 2], [3, 4]])[1], (ARRAY[[1, 2], [3, 4]])[2][1]
shop::char(7), shop::char(7) || '|', concat(shop::char(7), '|'), shop::char(7) LIKE '%h', octet_length(shop::char(7)), to_json(shop::char(7))::text
'{"a": 1.50}'::json ->> 'a', '[1e2]'::json #>> '{0}', ('{"a": [12345678901234567890.1]}'::json -> 'a')::text
1e7::real::text, (-1234567.5)::real::text, 1234567890123456::float8::text, 999999::real::text, small & 1, reverse(note || 'e' || chr(769)), '23:59:59.9999999'::time
jsonb_pretty('{"a": [], "b": {"c": {}}}'), note ~ '[[:<:]]two', 16777217::int = 16777216::real
note ~ ANY (ARRAY['\yfor\y', '\bt']), note !~* ALL ('{\\mREF,z}'), note ~* ANY (tags), note !~ ANY (ARRAY['\yw', NULL])
to_char(day, 'IYY IY I IDDD|YYYYMMDD HH:i:ss'), to_char(sold, 'SSSSS')
'{1}'::int[], CAST('{1.5}' AS float8[]), ARRAY['1']::int[], '{{a},{b}}'::text[], array_cat(sizes, '{1}'::int[]), '{}'::date[]
date_trunc('month', day) + interval '1 month - 1 second', paid - interval '1 month 3 hours', paid - wait, wait + paid, paid + -1.5 * interval '1 day', paid - units * interval '1 day', paid + '-1 mon 23:00', paid - interval '2' day
E'd\u00e9\U0001F600 \\u0041''s', timestamptz '2000-03-15 08:14:01 GMT+8', '2000-03-15 08:14 utc-03:30'::timestamptz, '0044-03-15 10:00:00 BC'::timestamp, '0044-03-15 10:00:00+00 BC'::timestamptz AT TIME ZONE 'UTC'
ARRAY[[id, 2]]::text[], array_to_string(sizes, NULL), ('[1, 2]'::jsonb)['1'], ('{"1": 2}'::jsonb)['1'], '\xab'::bytea, weight::real * '2'
