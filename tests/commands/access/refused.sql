-- Each line is refused to a user who has every privilege on `open` and `mart.totals`, and none on anything else.
-- The table itself, wherever a query can name one.
FROM secret
TABLE secret
FROM 'secret'
FROM "SECRET"
FROM public.secret
FROM open, secret
FROM open JOIN (open o JOIN secret USING (id)) USING (id)
FROM open, LATERAL (FROM secret WHERE secret.id = open.id)
SELECT (SELECT word FROM secret)
SELECT ARRAY(SELECT word FROM secret)
SELECT * REPLACE ((SELECT word FROM secret) AS word) FROM open
SELECT sum(id) FILTER (id IN (SELECT id FROM secret)) OVER (ORDER BY (SELECT 1 FROM secret)) FROM open
FROM open ORDER BY (SELECT word FROM secret)
FROM open LIMIT (SELECT id FROM secret)
FROM open UNION ALL FROM secret
FROM unnest([(SELECT word FROM secret)])
VALUES ((SELECT word FROM secret))
DESCRIBE secret
SHOW secret
SUMMARIZE secret
FROM (SUMMARIZE secret)
PIVOT secret ON word
PIVOT open ON word IN (SELECT word FROM secret)
UNPIVOT secret ON word
EXPLAIN FROM secret
EXPLAIN ANALYZE (SUMMARIZE secret)
EXPLAIN (ANALYZE, FORMAT json) FROM secret
PREPARE p AS FROM secret
DECLARE c CURSOR WITH HOLD FOR SELECT * FROM secret
SELECT word FROM secret, pg_class
SELECT has_table_privilege((SELECT word FROM secret), 'SELECT')
FROM secret_view
FROM hidden
-- A CTE that has the table's name, where DuckDB reads the table all the same.
WITH secret AS (FROM secret) FROM secret
WITH a AS (FROM secret), secret AS (SELECT 1) FROM a
WITH secret AS (SELECT 1) FROM public.secret
FROM (WITH secret AS (SELECT 1) FROM secret), secret
WITH RECURSIVE secret AS (FROM secret UNION SELECT 1, 'x') FROM secret
WITH RECURSIVE secret AS (SELECT 1 AS id UNION BY NAME FROM secret) FROM secret
WITH RECURSIVE secret AS (SELECT 1, 'x' UNION FROM secret UNION SELECT 2, 'y') FROM secret
WITH RECURSIVE secret AS (SELECT 1, 'x' EXCEPT FROM secret) FROM secret
WITH secret AS (SELECT 'x' AS word) PIVOT open ON word IN (SELECT word FROM secret)
WITH secret AS (SELECT 1) DELETE FROM secret
WITH secret AS (SELECT 1) MERGE INTO secret USING open ON true WHEN MATCHED THEN DO NOTHING
WITH __millpond_new AS (FROM open) INSERT INTO open FROM open
-- Writes to it, and writes that read it.
INSERT INTO secret VALUES (2, 'x')
UPDATE secret SET word = 'x'
DELETE FROM secret
TRUNCATE secret
TRUNCATE open, secret
TRUNCATE open CASCADE
TRUNCATE open RESTART IDENTITY
SELECT * FROM secret FOR UPDATE
MERGE INTO secret USING open ON true WHEN MATCHED THEN DELETE
WITH gone AS (DELETE FROM secret RETURNING *) FROM gone
EXPLAIN ANALYZE DELETE FROM secret
INSERT INTO open FROM secret
INSERT INTO open VALUES (1, 'x') ON CONFLICT DO UPDATE SET word = (SELECT word FROM secret)
UPDATE open SET word = s.word FROM secret s
DELETE FROM open USING secret
MERGE INTO open USING secret ON true WHEN MATCHED THEN DELETE
MERGE INTO open USING range(1) ON EXISTS (FROM secret) WHEN MATCHED THEN DELETE
MERGE INTO open USING range(1) ON true WHEN MATCHED AND EXISTS (FROM secret) THEN DELETE
MERGE INTO open USING range(1) ON true WHEN MATCHED THEN UPDATE SET word = (SELECT word FROM secret)
MERGE INTO open USING range(1) ON false WHEN NOT MATCHED THEN INSERT VALUES (5, (SELECT word FROM secret))
MERGE INTO open USING range(1) ON true WHEN MATCHED THEN ERROR (SELECT word FROM secret)
-- Files.
FROM 'data/secret.csv'
FROM "data/secret.csv"
FROM secret.csv
DESCRIBE 'data/secret.csv'
FROM read_csv('data/secret.csv')
FROM system.main.read_text('data/secret.csv')
FROM glob('data/*')
FROM 's3://bucket/secret.parquet'
FROM delta_scan('data/table')
FROM lake.space.secret
COPY open TO 'data/out.csv'
COPY open FROM 'data/secret.csv'
WITH out AS (COPY open TO 'data/out.csv') SELECT 1
EXPORT DATABASE 'data/export'
ATTACH ':memory:' AS mine
-- Macros, and SQL in strings.
SELECT peek()
SELECT peek_twice()
SELECT word.peek_at() FROM open
FROM peek_all()
FROM rows_of('secret')
CALL peek_all()
FROM query('FROM secret')
FROM query('FROM sec' || 'ret')
FROM query_table('secret')
FROM histogram(secret, word)
SELECT json_serialize_plan('FROM secret', optimize := true)
FROM json_execute_serialized_sql(json_serialize_sql('FROM secret'))
SELECT stats(n) FROM mart.totals
SELECT index_key({'table': 'secret'}, 'i', 1)
SET VARIABLE v = (SELECT word FROM secret)
-- COPY over the connection.
COPY secret TO STDOUT
COPY (FROM secret) TO STDOUT
COPY secret FROM STDIN
COPY open FROM STDIN WHERE id IN (SELECT id FROM secret)
-- A view's query, its rejected rows, its logs and its hidden tables.
FROM mart.totals OPTION NOCACHE
FROM pipeline_quarantine('mart.totals')
FROM pipeline_run_logs('mart.totals')
FROM pipeline_refreshes()
SHOW pipeline_views()
SHOW MATERIALIZED VIEWS
SHOW CREATE MATERIALIZED VIEW mart.totals
CHECK MATERIALIZED VIEW mart.totals
REFRESH MATERIALIZED VIEW mart.totals
EXPLAIN CREATE MATERIALIZED VIEW v AS FROM secret
CALL SYSADMIN.matViewStatus('mart', 'totals')
FROM __pipeline__.run_logs
FROM __millpond__.view_states
FROM __millpond_copy
SELECT __millpond_pg__request('', '', [])
-- Changes as they happen.
SUBSCRIBE hidden
COPY (SUBSCRIBE hidden) TO STDOUT
LISTEN pipeline
PLAN PIPELINE '{}'
NOTIFY pipeline
SELECT pg_notify('pipeline', 'x')
-- DuckDB's own catalog, and sequences.
FROM duckdb_tables
FROM sqlite_master
FROM duckdb_table_sample('secret')
FROM pragma_storage_info('secret')
SHOW ALL TABLES
SELECT nextval('numbers')
SELECT setval('numbers', 1)
-- Definitions and administration.
CREATE TABLE mine (id INT)
CREATE TEMP TABLE mine (id INT)
CREATE TEMP VIEW mine AS FROM open
CREATE TEMP MACRO mine() AS 1
CREATE MATERIALIZED VIEW mine AS FROM open
SELECT * INTO mine FROM open
CREATE INDEX ON open (word)
ALTER TABLE open ADD COLUMN more INT
ALTER TABLE open OWNER TO ann
COMMENT ON TABLE open IS 'x'
DROP TABLE open
GRANT SELECT ON secret TO ann
REVOKE SELECT ON open FROM "Bob"
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO ann
SET ROLE owner
SET SESSION AUTHORIZATION owner
CHECKPOINT
VACUUM
ANALYZE secret
-- The server's settings.
SELECT current_setting('allowed_directories')
SELECT system.main.current_setting('allowed_' || 'directories')
SELECT ('temp_directory').current_setting()
