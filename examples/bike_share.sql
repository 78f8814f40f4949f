-- A bike-share pipeline: raw rides are checked, then summed by station and day, then ranked.
-- Run it with: psql -h localhost -p 5433 -f examples/bike_share.sql

CREATE OR REPLACE TABLE stations AS
FROM (VALUES (1, 'Weir Lane'), (2, 'Corn Market'), (3, 'Old Ferry')) AS s(station_id, station);

CREATE OR REPLACE TABLE rides AS
SELECT n AS ride_id,
       1 + n * n % 7 % 3 + (n % 5 = 0)::INT AS station_id,
       TIMESTAMP '2030-06-01' + to_minutes(n) AS started_at,
       n * 37 % 90 - 1 AS minutes
FROM range(10000) AS r(n);

CREATE OR REFRESH MATERIALIZED VIEW good_rides
    CONSTRAINT has_id EXPECT (ride_id IS NOT NULL) ON VIOLATION FAIL UPDATE
    CONSTRAINT took_time EXPECT (minutes > 0) ON VIOLATION QUARANTINE
    CONSTRAINT returned_soon EXPECT (minutes <= 85)
AS SELECT * FROM rides;

CREATE OR REFRESH MATERIALIZED VIEW daily_use AS
SELECT station, started_at::DATE AS day, count(*) AS rides, sum(minutes) AS minutes
FROM good_rides JOIN stations USING (station_id)
GROUP BY ALL;

-- This one schedule keeps the whole chain fresh.
CREATE OR REFRESH MATERIALIZED VIEW busiest
    COMMENT 'The station with the most rides on each day'
    SCHEDULE TRIGGER ON UPDATE
AS SELECT day, station, rides FROM daily_use
QUALIFY row_number() OVER (PARTITION BY day ORDER BY rides DESC, station) = 1;

-- New rides arrive, and one bad ride is corrected.
INSERT INTO rides SELECT 10000 + n, 1, TIMESTAMP '2030-06-08 09:00', 12 FROM range(25) AS r(n);
UPDATE rides SET minutes = 8 WHERE ride_id = 0;

-- The schedule does this by itself within milliseconds; asking makes the script wait for it.
REFRESH MATERIALIZED VIEW busiest WITH UPSTREAM;

SELECT * FROM busiest ORDER BY day;
SELECT * FROM pipeline_expectations();
SELECT view_name, method, reason FROM pipeline_refreshes() WHERE method <> 'none';
