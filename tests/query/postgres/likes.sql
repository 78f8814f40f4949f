-- CREATE TABLE with LIKE, and columns of timestamptz(p), which are the same in both dialects.
CREATE TABLE model (id serial PRIMARY KEY, code text UNIQUE, n int NOT NULL DEFAULT 7 CONSTRAINT small CHECK (n < 10), doc jsonb DEFAULT '{"b":1, "a":2}', seen timestamptz(3) DEFAULT '2024-01-01 00:00:00.12351+00', twice int GENERATED ALWAYS AS (n * 2) STORED)
CREATE UNIQUE INDEX ON model (n); COMMENT ON COLUMN model.n IS 'how many'; INSERT INTO model (code) VALUES ('a')
CREATE TABLE bare (LIKE model)
INSERT INTO bare (n) VALUES (1)
INSERT INTO bare (id, n, doc, seen) VALUES (1, 99, '{"b":1,"a":2}', '2024-01-01 00:00:00.9996+00'), (1, 99, NULL, NULL)
SELECT id, code, n, doc, extract(microseconds FROM seen)::int AS us, twice FROM bare ORDER BY seen
CREATE TABLE whole (extra int, LIKE model INCLUDING ALL, CHECK (extra < n))
INSERT INTO whole (code) VALUES ('a')
SELECT id, code, n, doc, extract(microseconds FROM seen)::int AS us, twice FROM whole
INSERT INTO whole (code, n) VALUES ('a', 1)
INSERT INTO whole (code) VALUES ('b')
INSERT INTO whole (n) VALUES (10)
INSERT INTO whole (extra, n) VALUES (3, 2)
CREATE TABLE IF NOT EXISTS whole (LIKE model INCLUDING ALL)
SELECT indexname::text AS name FROM pg_indexes WHERE tablename = 'whole' ORDER BY 1
SELECT col_description('whole'::regclass, 4) AS comment
SELECT pg_get_serial_sequence('whole', 'id') IS NULL AS is_borrowed, pg_get_serial_sequence('model', 'id') AS own
TRUNCATE whole RESTART IDENTITY
CREATE TEMP TABLE staged (LIKE model INCLUDING ALL EXCLUDING INDEXES EXCLUDING CONSTRAINTS)
INSERT INTO staged (code, n) VALUES ('a', 50), ('a', 50) RETURNING code, n, id > 2 AS is_shared
CREATE VIEW seen_models AS SELECT code, doc FROM model; CREATE TABLE of_view (LIKE seen_models)
INSERT INTO of_view VALUES ('a', '{"b":1,"a":2}') RETURNING *
CREATE TABLE broken (LIKE missing)
CREATE TABLE broken (LIKE model INCLUDING EVERYTHING)
