-- What each stored database here holds. N.duckdb.xz is the file that a server with format version N left after this.
CREATE TABLE reading (id INT PRIMARY KEY, gauge INT, taken TIMESTAMP, level DECIMAL(6, 2));
INSERT INTO reading SELECT i, i % 4, TIMESTAMP '2026-01-01' + to_hours(17 * i), i % 23 - 2 FROM range(200) r(i);
CREATE TABLE gauge AS SELECT i::INT AS gauge, 'reach ' || i % 2 AS reach FROM range(5) r(i);

CREATE MATERIALIZED VIEW sound
CONSTRAINT wet EXPECT (level >= 0) ON VIOLATION QUARANTINE
CONSTRAINT low EXPECT (level < 20)
AS FROM reading;

CREATE MATERIALIZED VIEW by_reach SCHEDULE EVERY 52 WEEKS REFRESH POLICY INCREMENTAL STRICT AS
SELECT reach, avg(level), max(level), arg_max(id, taken) FROM gauge LEFT JOIN sound USING (gauge) GROUP BY ALL;

CREATE MATERIALIZED VIEW latest REFRESH POLICY INCREMENTAL STRICT AS
SELECT gauge, level FROM reading QUALIFY row_number() OVER (PARTITION BY gauge ORDER BY taken DESC) = 1;

CREATE MATERIALIZED VIEW monthly PARTITION BY month AS
SELECT date_trunc('month', taken) AS month, median(level) FROM reading GROUP BY ALL;

-- Left in the change log.
UPDATE reading SET level = level + 1 WHERE id % 50 = 49;
