-- These run in order.
CREATE TABLE person (id int PRIMARY KEY, name varchar(3) UNIQUE, city character varying(4) DEFAULT 'Oslo' NOT NULL, tags varchar(2)[])
CREATE TABLE pet (owner int REFERENCES person (id))
INSERT INTO person (id, name) VALUES (1, 'åse'), (2, 'bo    '), (3, NULL), (4, 123)
INSERT INTO person (id, name) VALUES (5, 'anne')
INSERT INTO person (id, name) SELECT 5, repeat('x', 4)
INSERT INTO person (id, tags) VALUES (5, ARRAY['abc'])
UPDATE person SET city = city || '!'
ALTER TABLE person ALTER COLUMN name TYPE varchar(2)
ALTER TABLE person ALTER COLUMN name TYPE varchar(4)
INSERT INTO person (id, name) VALUES (5, 'anne')
ALTER TABLE person ADD COLUMN code varchar(1)
ALTER TABLE person ALTER COLUMN city DROP DEFAULT
INSERT INTO person (id, city, code) VALUES (6, 'Rome', 'ab')
INSERT INTO person (id, city) VALUES (6, 'Paris')
INSERT INTO person (id) VALUES (6)
ALTER TABLE person ALTER COLUMN code TYPE text
ALTER TABLE person ALTER COLUMN name SET DEFAULT 'none'
INSERT INTO person (id, city, code) VALUES (6, 'Rome', 'ab')
SELECT * FROM person ORDER BY id
SELECT column_name::text, data_type::text, character_maximum_length::int, character_octet_length::int, column_default::text FROM information_schema.columns WHERE table_name = 'person' ORDER BY ordinal_position
CREATE TABLE country (code char(3) DEFAULT 'no', mark character)
INSERT INTO country VALUES ('se  ', 'x'), (DEFAULT, NULL)
INSERT INTO country VALUES ('long', 'x')
UPDATE country SET mark = 'xy'
SELECT code || '|', length(code), code = 'se     ', code IN ('no ', 'dk') FROM country ORDER BY code
SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'country'::regclass AND attnum > 0 ORDER BY attnum
CREATE TABLE kinds (a char(3), v varchar(4), t timestamp(0), l varchar(2)[]); INSERT INTO kinds DEFAULT VALUES
SELECT pg_typeof(a)::text, pg_typeof(v)::text, pg_typeof(v || 'x')::text, pg_typeof(t)::text, pg_typeof(l)::text, pg_typeof('a')::text, pg_typeof(ROW(1, 2))::text, pg_typeof(ARRAY[[1.5]])::text, pg_typeof(ARRAY['1'::jsonb])::text FROM kinds
SELECT pg_typeof(count(*))::text FROM pg_class WHERE relname = 'none'
