-- Each line is a statement. Those that write change the tables for the ones after them.
SELECT sum(units), sum(small), sum(big), sum(price), sum(weight), avg(units), avg(price), avg(weight), count(*), min(shop), sum(units) / count(*), sum(big) / 7, sum(price) / sum(rate) FROM sale
SELECT stddev(units), var_pop(price), variance(weight), every(is_open), bool_or(is_open), avg(DISTINCT units) FILTER (WHERE id < 3), avg(wait), corr(units, weight) FROM sale
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY price), percentile_cont(0.3) WITHIN GROUP (ORDER BY price DESC), percentile_disc(0.5) WITHIN GROUP (ORDER BY units), mode() WITHIN GROUP (ORDER BY shop) FROM sale
SELECT array_agg(id ORDER BY price DESC), string_agg(shop, ',' ORDER BY price DESC), json_agg(price ORDER BY id), jsonb_agg(doc ORDER BY id), jsonb_object_agg(id, shop) FROM sale
SELECT avg(price), sum(units), json_agg(id), jsonb_object_agg(id, id) FROM sale WHERE false
SELECT units / 5, count(*), avg(price) FROM sale GROUP BY units / 5 HAVING sum(units) / 2 <> 100 ORDER BY 1 DESC
SELECT date_trunc('year', day) AS year, to_char(sold, 'YYYY'), sum(price) FROM sale GROUP BY 1, to_char(sold, 'YYYY') ORDER BY year DESC
SELECT shop, sum(units) FROM sale GROUP BY ROLLUP (shop) ORDER BY grouping(shop), shop DESC
SELECT id FROM sale ORDER BY price DESC LIMIT 1
SELECT DISTINCT ON (shop) shop, id FROM sale ORDER BY shop, price DESC
SELECT shop FROM sale ORDER BY shop FETCH FIRST 2 ROWS WITH TIES
SELECT s.id, p.staff / 2, rent / staff FROM sale s LEFT JOIN shop p ON p.name = s.shop AND s.units / p.staff = 2 ORDER BY 1
SELECT id, half / 2, half::text FROM sale, LATERAL (SELECT units / 2 AS half) h ORDER BY 1
SELECT id FROM sale s WHERE units > (SELECT avg(staff) / 2 FROM shop WHERE s.price / staff > 1) ORDER BY 1
WITH a AS (SELECT price / 3 AS third, units FROM sale), b AS (SELECT third / 2 AS x, units / 2 AS y FROM a) SELECT x, y / 2 FROM b ORDER BY 1
WITH RECURSIVE halves(n) AS (SELECT 100 UNION ALL SELECT n / 2 FROM halves WHERE n > 1) SELECT n FROM halves ORDER BY 1
SELECT price / 3 FROM sale UNION ALL SELECT sum(price) FROM sale ORDER BY 1 DESC
SELECT count, sum FROM (SELECT count(*), sum(units) FROM sale) t
VALUES (1 / 2, 'a'), (3, 'b')
SELECT a / b FROM (VALUES (7, 2)) v (a, b)
SELECT g, g / 2 FROM generate_series(1, 3) g
SELECT * FROM generate_series(5, 1, -2) WITH ORDINALITY AS t (n)
SELECT * FROM generate_series(date '2024-01-01', date '2024-01-02', '1 day')
SELECT d::date FROM generate_series(timestamp '2024-01-01', '2024-03-01', interval '1 month') AS d
SELECT id, tag FROM sale, unnest(tags) tag ORDER BY 1, 2
SELECT id, n FROM sale CROSS JOIN LATERAL generate_series(1, units / 4) AS g (n) ORDER BY 1, 2
SELECT * FROM unnest(ARRAY[1, 2], ARRAY['a']) WITH ORDINALITY AS t (n, letter, place)
SELECT * FROM unnest(ARRAY['a', 'b']) WITH ORDINALITY
SELECT id, key, value FROM sale, jsonb_each(doc) ORDER BY 1, 2
SELECT e.* FROM sale, jsonb_each_text(doc) e WHERE id = 3
SELECT item, item.value FROM sale, jsonb_array_elements_text(doc -> 't') AS item ORDER BY 1
SELECT item ->> 'a' FROM jsonb_array_elements('[{"a": 1}]') item
SELECT row_to_json(t), to_jsonb(t) FROM (SELECT id, shop FROM sale WHERE id = 1) t
SELECT pg_catalog.length(shop), units::pg_catalog.int8 / 2, version() <> '' FROM sale ORDER BY id
SELECT units / 2, price / 3 FROM sale WHERE EXISTS (SELECT 1 FROM information_schema.tables) ORDER BY id
CREATE TABLE ledger (id int PRIMARY KEY, n int DEFAULT 7 / 2 CHECK (n / 10 = 0), doc jsonb)
INSERT INTO ledger (id) VALUES (1) RETURNING n, n / 2
INSERT INTO ledger (id, n, doc) VALUES (2, 15 / 2, '{"a": 1}'), (3, DEFAULT, jsonb_build_object('b', 2)) RETURNING id, n
INSERT INTO ledger (id, n) SELECT id + 10, abs(units) / 2 FROM sale RETURNING n
INSERT INTO ledger (id, n) VALUES (2, 7) ON CONFLICT (id) DO UPDATE SET n = excluded.n / 2 WHERE ledger.n / 2 = 3 RETURNING n
UPDATE ledger SET n = n / 2, doc = doc || '{"c": 3}' WHERE doc ? 'a' RETURNING n, doc
WITH s AS (SELECT id, units / 2 AS h FROM sale) UPDATE ledger l SET n = h / 3 FROM s WHERE s.id = l.id AND l.id / 2 = 0 RETURNING l.n
MERGE INTO ledger l USING sale s ON l.id = s.id * 11 / 10 WHEN MATCHED AND s.units / 2 = 4 THEN UPDATE SET n = s.units / 6 WHEN NOT MATCHED THEN INSERT (id, n) VALUES (s.id, 7 / 2)
WITH gone AS (DELETE FROM ledger WHERE id / 2 = 6 RETURNING id / 2) SELECT * FROM gone
DELETE FROM ledger USING shop WHERE ledger.id = staff / 2 AND name = 'west' RETURNING id
SELECT id, n FROM ledger ORDER BY id
CREATE TABLE halves AS SELECT id, units / 2 AS half, count(*) OVER () FROM sale
CREATE VIEW Thirds AS SELECT id, price / 3 AS third, units / 3 AS Whole FROM sale
SELECT * FROM halves JOIN thirds USING (id) ORDER BY id
PREPARE split (numeric, int) AS SELECT $1 / $2 AS a, units / $2 AS b, units / $1 AS c FROM sale WHERE id = 1
EXECUTE split(7.5, 2)
BEGIN; DECLARE c CURSOR FOR SELECT units / 2, doc ? 'k' FROM sale ORDER BY price DESC
FETCH ALL FROM c
COMMIT
CREATE TABLE Box (Id serial PRIMARY KEY, n bigint GENERATED BY DEFAULT AS IDENTITY, label varchar(9) DEFAULT 'x'::character varying NOT NULL, made timestamptz DEFAULT now(), size numeric(4, 1) DEFAULT NULL, lid int DEFAULT -1, CONSTRAINT small CHECK (size / 2 < 9 AND label NOT LIKE '\_%'))
INSERT INTO box DEFAULT VALUES RETURNING id, n, label, lid
INSERT INTO box (label) VALUES ('_a')
UPDATE box SET (size, lid) = (5.0 / 2, 7 / 2), label = DEFAULT RETURNING size, lid
ALTER TABLE halves ALTER half SET DEFAULT 9 / 2
ALTER TABLE halves ALTER half TYPE numeric(5, 2) USING half / 2
ALTER TABLE halves ADD COLUMN more int DEFAULT 5 / 2
ALTER TABLE halves ALTER more DROP DEFAULT
CREATE INDEX by_half ON halves ((id / 2), abs(half))
INSERT INTO halves (id) VALUES (9) RETURNING half, more
CREATE OR REPLACE VIEW thirds AS SELECT id, price / 3 AS third, units / 4 AS whole FROM sale
CREATE TEMP TABLE kept (a) AS SELECT units / 2 FROM sale WITH NO DATA
SELECT half, more, whole FROM halves JOIN thirds USING (id) ORDER BY id
SELECT corr(units, 1), regr_slope(units, 1), corr(units, weight), extract(epoch FROM percentile_cont(0.3) WITHIN GROUP (ORDER BY sold - timestamp '2021-01-01')) FROM sale WHERE id < 4
SELECT array_agg(DISTINCT shop), string_agg(DISTINCT note, ','), json_agg(DISTINCT id % 3) FROM sale
SELECT shop, count(*), grouping(shop) FROM sale GROUP BY ROLLUP (shop) ORDER BY 1, 3
SELECT s.*, count(id) FROM shop s LEFT JOIN sale ON sale.shop = name GROUP BY s.name ORDER BY 1
SELECT name, sum(units) / staff FROM shop JOIN sale ON sale.shop = name GROUP BY 1 HAVING rent IS NULL OR staff > 0 ORDER BY rent
SELECT name, staff FROM shop GROUP BY rent
SELECT 1 UNION SELECT 2.5 UNION SELECT '3' ORDER BY 1
SELECT day FROM sale UNION SELECT '2020-01-01' ORDER BY 1
WITH RECURSIVE t (n, x, y) AS (SELECT 1, 1::numeric, 100.0 UNION ALL SELECT n + 1, x / 3, y * 1.05 FROM t WHERE n < 4) SELECT * FROM t
SELECT id FROM sale TABLESAMPLE bernoulli (100) ORDER BY 1
CREATE TABLE stored (i int, b bool, t text, a text[], d date, v interval, x decimal)
INSERT INTO stored VALUES (1, 'off', 100::float8, '{a,"b c"}', '1/2/2024', '90', 1.23456), (2, 'yes', ARRAY[1, 2], '{}', '20240102', 'P1D', 1) RETURNING *
INSERT INTO stored VALUES ('1.7')
INSERT INTO stored VALUES (3, true) RETURNING *
INSERT INTO stored SELECT 4, 'on', wait, '{p,q}' FROM sale WHERE id = 2 RETURNING *
ALTER TABLE stored ALTER a SET DEFAULT '{x}'
UPDATE stored SET t = v, a = DEFAULT WHERE i = 1 RETURNING *
CREATE TABLE bracketed AS(SELECT 7 / 2 AS n)
SELECT * FROM bracketed
CREATE TABLE visits (n int, at timestamp, map text, semi int)
INSERT INTO visits (at, map) VALUES ('2024-01-01 10:00', '1.7') RETURNING at, map
SELECT at, v.at, at AT TIME ZONE 'UTC', max(at) OVER (ORDER BY at), semi FROM visits v WHERE at IS NOT NULL ORDER BY at
UPDATE visits SET at = at + interval '1 day', n = length(map) RETURNING at, n
CREATE MATERIALIZED VIEW last_visit AS SELECT max(at) AS at FROM visits
SELECT at FROM last_visit
UPDATE visits SET n = map
UPDATE visits SET n = map || ''
INSERT INTO visits SELECT map FROM visits
INSERT INTO visits SELECT * FROM (SELECT map FROM visits) AS texts
INSERT INTO visits (n) SELECT map FROM visits UNION SELECT '2'
INSERT INTO visits (n) (VALUES ('4')) RETURNING n
INSERT INTO visits SELECT '5' RETURNING *
SELECT * FROM (VALUES (1, 2)) x (a, b) FULL JOIN (VALUES (3, 2), (4, 5)) y (c, b) USING (b) NATURAL JOIN (SELECT 3 AS c) z
SELECT * FROM (SELECT s.id, t.id, 1, 2 FROM sale s JOIN sale t ON s.id = t.id + 1) q ORDER BY 1
SELECT array_agg(ARRAY[id, units] ORDER BY id), string_agg(shop, NULL ORDER BY id), json_object_agg(id, units ORDER BY id)::text FROM sale
SELECT weight * 2 + 1, sum(weight * units) FROM sale GROUP BY weight * 2 ORDER BY 1
CREATE TABLE tally (k int PRIMARY KEY, n int, code char(4), seen timestamp(6) with time zone); INSERT INTO tally VALUES (1, 1, 'ab')
INSERT INTO tally SELECT 1, 2.6 ON CONFLICT (k) DO UPDATE SET n = excluded.n * 10 RETURNING *
CREATE VIEW codes AS SELECT code FROM tally
SELECT code, code LIKE 'ab' FROM tally
SELECT * FROM codes
PREPARE tallied AS SELECT $1::numeric AS a, $2::int[] AS b, $3::bytea AS c, code FROM tally
EXECUTE tallied(7 / 2, '{1,2}', '\x00ff')
EXECUTE tallied(1, '{x}', '')
CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy'); CREATE TABLE face (m mood); INSERT INTO face VALUES ('happy'), ('sad')
SELECT m > 'ok', greatest(m, 'ok')::text, (m, 1) > ('ok', 0) FROM (SELECT m FROM face UNION SELECT 'ok') q ORDER BY m
SELECT doc, (SELECT count(*) FROM sale x WHERE x.doc = s.doc) FROM sale s GROUP BY doc ORDER BY min(id)
CREATE TABLE copied AS SELECT code, 3::float8 AS f FROM codes; ALTER TABLE copied ALTER f TYPE text
SELECT * FROM copied
CREATE TABLE spaced (id int, j json CHECK (j -> 'z' ->> 'z' IS NULL)); INSERT INTO spaced VALUES (1, ' {"a": 1, "b" : {"c": [1.50, "],\"", {"d":  null}], "c": [ 1e2 , [ ] ]}, "a": "two", "n": null, "1": -0.0} '), (2, '[ {"a": [1,  2]}, "x" , null ]'), (3, '"a"'), (4, NULL), (5, '{"a": null, "\u0062": [ ], "a": 1}'), (6, '{}')
SELECT (j -> 'a')::text, j ->> 'a', j ->> 'b', j ->> 'n', j ->> '1', j -> 'b' ->> 'c', j ->> 0, j ->> -2, (j -> 2)::text, j ->> 9, j #>> '{b,c,1}', j #>> '{0,a}', (j #> '{b,c,0}')::text, j #>> '{}', j #>> '{1}' FROM spaced ORDER BY id
SELECT key, value::text FROM json_each((SELECT j FROM spaced WHERE id = 1)) UNION ALL SELECT * FROM json_each_text((SELECT j FROM spaced WHERE id = 5)) ORDER BY 1, 2
SELECT json_array_elements(j)::text, json_array_elements_text(j) FROM spaced WHERE id = 2
SELECT * FROM (SELECT 1::int2 AS k, 2 AS a) l JOIN (SELECT 1::int8 AS k) r USING (k)
SELECT * FROM (SELECT 1 AS k) l NATURAL RIGHT JOIN (VALUES (1::int2), (2::int2)) r (k) ORDER BY 1
SELECT h.name, count(s.*), count(s), count(DISTINCT s.*), json_agg(s), jsonb_agg(s.*), json_agg(s) FILTER (WHERE s IS NOT NULL), row_to_json(h.*) IS NULL FROM shop h LEFT JOIN shop s ON s.name = h.name AND s.staff > 3 GROUP BY h.name, h.staff, h.rent ORDER BY 1
SELECT row_to_json(s), to_jsonb(h.*), json_build_object('s', s) FROM shop s RIGHT JOIN shop h ON s.name = h.name AND s.staff < 5 ORDER BY h.name
