-- Timestamps with a precision.
CREATE TABLE stamp (id int, a timestamptz(3) DEFAULT now(), b timestamp(2), c timestamp(0) with time zone NOT NULL DEFAULT 'infinity', d timestamp(5) without time zone)
INSERT INTO stamp VALUES (1, '2024-01-01 10:00:00.1235+00', '1990-01-01 10:00:00.125', '2024-10-27 00:59:59.5+00', '2024-01-01 10:00:00.999995')
INSERT INTO stamp (id, a, b) SELECT 2, paid + interval '1.5 ms', sold + interval '6 ms' FROM sale WHERE id = 1 RETURNING *
INSERT INTO stamp (id) VALUES (3) RETURNING extract(microseconds FROM a)::int % 1000 AS rest, b, c
UPDATE stamp SET a = '-infinity', d = b + interval '17 us' WHERE id > 1
ALTER TABLE stamp ALTER d TYPE timestamp(1), ADD e timestamptz(4) DEFAULT '2024-01-01 10:00:00.12345+00', ALTER a DROP DEFAULT
SELECT * FROM stamp ORDER BY id
SELECT attname::text, format_type(atttypid, atttypmod), atthasdef FROM pg_attribute WHERE attrelid = 'stamp'::regclass AND attnum > 0 ORDER BY attnum
ALTER TABLE stamp ALTER a TYPE timestamptz; UPDATE stamp SET a = '2024-01-01 10:00:00.123456+00'
SELECT a FROM stamp
-- LIKE with what only this dialect keeps.
CREATE TABLE ticket (id int GENERATED ALWAYS AS IDENTITY (INCREMENT BY 5), code varchar(2), n int); INSERT INTO ticket (n) VALUES (1)
CREATE TABLE stub (LIKE ticket INCLUDING IDENTITY, half numeric(4, 1), CHECK (half = n / 2))
INSERT INTO stub (n, half) VALUES (3, 1), (5, 2) RETURNING *
INSERT INTO stub (code) VALUES ('abc')
-- A table that a WITH query writes is read as it was.
CREATE TABLE tag (id int PRIMARY KEY, name text UNIQUE, n int DEFAULT 0, doc jsonb); INSERT INTO tag VALUES (1, 'a')
WITH ins AS (INSERT INTO tag VALUES (2, 'a') ON CONFLICT DO NOTHING RETURNING id) SELECT id FROM ins UNION ALL SELECT id FROM tag WHERE name = 'a'
WITH ins AS (INSERT INTO tag VALUES (2, 'b') ON CONFLICT (name) DO NOTHING RETURNING id) SELECT id FROM ins UNION ALL SELECT id FROM tag WHERE name = 'b'
WITH ins AS (INSERT INTO tag VALUES (3, 'c') RETURNING *) SELECT t.id / 2 AS half, t.doc, (SELECT count(*) FROM tag) FROM tag t ORDER BY id
WITH s AS (SELECT id FROM tag WHERE name = 'd'), i AS (INSERT INTO tag SELECT 4, 'd' WHERE NOT EXISTS (SELECT 1 FROM s) RETURNING id) SELECT id FROM i UNION ALL SELECT id FROM s
WITH s AS (SELECT id, n FROM tag WHERE id < 3), u AS (UPDATE tag SET n = 5 FROM s WHERE s.id = tag.id RETURNING tag.id) SELECT * FROM s ORDER BY id
WITH i AS (INSERT INTO tag (id, n) VALUES (5, DEFAULT) RETURNING id, n) SELECT * FROM i
WITH s AS (SELECT id FROM tag WHERE id > 3), d AS (DELETE FROM tag WHERE id IN (SELECT id FROM s)) SELECT count(*) FROM s
-- One key twice in an upsert.
INSERT INTO tag VALUES (1, 'a'), ('1', 'a') ON CONFLICT (id) DO UPDATE SET n = 1
INSERT INTO tag (name, id) VALUES ('x', 8), ('x', 9) ON CONFLICT (name) DO UPDATE SET n = 1
INSERT INTO tag VALUES (8, NULL), (9, DEFAULT), (10, 'a') ON CONFLICT (name) DO UPDATE SET n = 1 RETURNING id IS NULL AS lost
INSERT INTO tag SELECT 20 + g / 2 FROM generate_series(1, 3) g ON CONFLICT (id) DO UPDATE SET n = 2
INSERT INTO tag (id) SELECT unnest(ARRAY[1, 30]) ON CONFLICT (id) DO UPDATE SET n = 3
WITH i AS (INSERT INTO tag VALUES (40), (40) ON CONFLICT (id) DO UPDATE SET n = 4 RETURNING id) SELECT * FROM i
INSERT INTO tag VALUES (50), (50) ON CONFLICT (id) DO NOTHING
SELECT * FROM tag ORDER BY id
CREATE TABLE rule (doc jsonb UNIQUE, n int); INSERT INTO rule VALUES ('{"b": "1.0", "a":10.5}', 1), (NULL, 1)
INSERT INTO rule VALUES ('{"a":10.5, "b":"1.0"}', 2), ('[100]', 2) ON CONFLICT (doc) DO UPDATE SET n = excluded.n
SELECT * FROM rule ORDER BY n, doc::text
-- ON CONFLICT may name a constraint.
CREATE TABLE seat (id int PRIMARY KEY, line int, place int, n int, CONSTRAINT spot UNIQUE (line, place)); INSERT INTO seat VALUES (1, 1, 1, 7)
INSERT INTO seat VALUES (2, 1, 1, 0), (3, 1, 2, 0) ON CONFLICT ON CONSTRAINT spot DO UPDATE SET n = seat.n / 2
WITH added AS (INSERT INTO seat VALUES (1, 5, 5, 0) ON CONFLICT ON CONSTRAINT seat_pkey DO NOTHING RETURNING id) SELECT * FROM added
INSERT INTO seat VALUES (1, 5, 5, 0) ON CONFLICT ON CONSTRAINT missing DO NOTHING
SELECT * FROM seat ORDER BY id
