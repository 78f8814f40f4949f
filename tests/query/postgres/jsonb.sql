-- These run in order, and in both dialects.
CREATE TABLE item (id int PRIMARY KEY, doc jsonb, plain json, more jsonb DEFAULT '{"zz":1,  "a":[]}' NOT NULL, docs jsonb[])
INSERT INTO item (id, doc, plain) VALUES (1, '{"bb":1.50,"a":{"y":[1,{"k":null}],"x":"s, t: u"},"bb":2.0}', '{"b":1,  "a":2}'), (2, ' [1e2,-0,1.5E-3,"é\u001b\/\n"] ', NULL), (3, NULL, '7'), (4, 'null', '"x"')
INSERT INTO item (id, doc, docs) SELECT id + 10, plain::jsonb, ARRAY[plain, plain]::jsonb[] FROM item RETURNING id, doc, docs, plain
INSERT INTO item VALUES (5, '{"n":12345678901234567890123.456789,"é":0,"zz":"\\u0000","":true}', NULL, DEFAULT, NULL) RETURNING *
INSERT INTO item (id, doc) VALUES (6, '{"a":')
INSERT INTO item (id, doc) VALUES (6, 'NaN')
INSERT INTO item (id, doc) VALUES (6, '"\u0000"')
SELECT * FROM item ORDER BY id
SELECT x::jsonb AS doc FROM (VALUES ('{"bb" : 1.50,"a":{"y":[1,{"k":null}],"x":"s, t: u"},"bb":2.0}'), (' [1e2,-0,-0.0,1.5E-3,-12.5e1,0.05e+1,"é\u001b\/\n\"x"] '), ('null'), (NULL), ('{"n":12345678901234567890123.456789,"é":0,"zz":"\\u0000","":true,"B":{},"b":[]}'), ('""')) v (x)
SELECT x::jsonb AS doc FROM (VALUES ('[1,]')) v (x)
SELECT x::jsonb AS doc FROM (VALUES ('["\u0000n1"]')) v (x)
SELECT id FROM item WHERE doc = '{"a":2.00,"b":1}' OR doc IN ('7', '"y"') ORDER BY id
SELECT id, doc || '{"z":0,"a":1}' AS joined, more - 'zz' AS less, doc -> 'a' AS part, doc #> '{a,y}' AS deep, doc #>> '{a}' AS shown FROM item ORDER BY id
SELECT id, doc @> '{"b":1}' AS has, doc ? 'bb' AS has_key, coalesce(doc, '{"b":1,"a":1}') AS given, jsonb_typeof(doc) AS kind FROM item ORDER BY id
SELECT doc -> 'n' AS part, doc #>> '{n}' AS shown, doc - 'zz' AS less, jsonb_set(doc, '{m}', '0.10') AS changed, doc #- '{é}' AS cut, jsonb_strip_nulls(doc) AS stripped FROM item WHERE id = 5
SELECT more, count(*) AS n FROM item GROUP BY more
SELECT id FROM item WHERE (doc -> 'bb') > '1.5' OR doc BETWEEN '5' AND '10' ORDER BY doc DESC
SELECT x::jsonb AS doc FROM (VALUES ('10'), ('9'), ('"a"'), ('null'), ('true'), ('false'), ('[]'), ('[1]'), ('{}'), ('-1.5')) v (x) ORDER BY 1
WITH c (d) AS (SELECT doc FROM item WHERE id = 1) SELECT s.*, (SELECT d FROM c) AS again FROM (SELECT d, d::json AS j FROM c) s
SELECT doc FROM item WHERE id = 1 UNION ALL SELECT more FROM item WHERE id = 1
SELECT e.key, e.value FROM item, jsonb_each(doc) e WHERE id = 11 ORDER BY 1
SELECT jsonb_agg(doc ORDER BY id) AS docs, jsonb_object_agg(id, more) AS by_id, array_agg(more) AS list, json_agg(doc ORDER BY id) AS plain FROM item WHERE id < 3
UPDATE item SET doc = jsonb_set(doc, '{a,new}', '{"q":1,"p":2}'), more = '{"b":1,"a":1}' WHERE id = 1 RETURNING doc, more
UPDATE item SET (doc, more) = ('{"b":1,"a":1}', '[1,2]') WHERE id = 3 RETURNING doc, more
INSERT INTO item (id, doc) VALUES (2, '{"y":1,"x":2}') ON CONFLICT (id) DO UPDATE SET doc = excluded.doc, more = '{"d":1,"c":1}' RETURNING doc, more
MERGE INTO item USING (VALUES (4), (7)) v (n) ON id = n WHEN MATCHED THEN UPDATE SET doc = '{"f":1,"e":1}' WHEN NOT MATCHED THEN INSERT (id, doc) VALUES (n, '{"h":1,"g":1}')
WITH added AS (INSERT INTO item (id, doc) VALUES (8, '{"j":1,"i":1}') RETURNING doc) SELECT * FROM added
CREATE VIEW item_shown AS SELECT id, doc AS d, plain, more || '{}' AS m FROM item
CREATE MATERIALIZED VIEW item_kept AS SELECT id, d, plain FROM item_shown
CREATE TABLE item_copy AS SELECT * FROM item_kept
INSERT INTO item_copy VALUES (20, '{"b":1,"a":1}', '{"b":1,"a":1}')
SELECT * FROM item_shown JOIN item_kept USING (id) FULL JOIN item_copy c USING (id) ORDER BY id
ALTER TABLE item_copy ADD COLUMN extra jsonb DEFAULT '{"b":1,"a":1}' NOT NULL
ALTER TABLE item_copy ALTER COLUMN extra DROP DEFAULT
ALTER TABLE item_copy ALTER COLUMN plain TYPE jsonb USING plain::jsonb
ALTER TABLE item_copy ALTER COLUMN d TYPE json
ALTER TABLE item_copy ALTER COLUMN plain SET DEFAULT '[1,2]'
ALTER TABLE item_copy RENAME COLUMN extra TO other
INSERT INTO item_copy (id, d, other) VALUES (21, '{"b":1,"a":1}', '{"b":1,"a":1}')
SELECT * FROM item_copy ORDER BY id
SELECT relname::text, attname::text, format_type(atttypid, atttypmod) AS type, pg_get_expr(adbin, adrelid) AS initial FROM pg_attribute JOIN pg_class c ON c.oid = attrelid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE relname IN ('item', 'item_shown', 'item_kept', 'item_copy') AND attnum > 0 ORDER BY 1, attnum
CREATE TABLE checked (doc jsonb DEFAULT jsonb_build_object('k', 1, 'a', 2) CHECK (doc ->> 'k' <> '0' AND doc ? 'k' AND doc <> '{"k":3}' AND NOT doc @> '{"k":4}'), k int GENERATED ALWAYS AS ((doc ->> 'k')::int) STORED, after jsonb)
INSERT INTO checked DEFAULT VALUES
INSERT INTO checked (doc, after) VALUES ('{"k":2}', '[1,2]')
INSERT INTO checked (doc) VALUES ('{"k":0}')
INSERT INTO checked (doc) VALUES ('{}')
INSERT INTO checked (doc) VALUES ('{"k":3}')
INSERT INTO checked (doc) VALUES ('{"k":4}')
SELECT * FROM checked ORDER BY k
PREPARE document AS SELECT doc, plain FROM item WHERE id = $1
EXECUTE document(1)
CREATE TABLE alike (id int, j jsonb); INSERT INTO alike VALUES (1, '1'), (2, '1.0'), (3, '{"a": 2.50}'), (4, '{"a": 2.5}'), (5, '[1.0]')
SELECT j = '1' AS is_one, count(*) AS n, min(id) AS first FROM alike GROUP BY j ORDER BY 3
SELECT j, count(*) AS n FROM alike WHERE id = 5 GROUP BY ROLLUP (j) ORDER BY grouping(j)
SELECT (SELECT count(*) FROM (SELECT DISTINCT j FROM alike) q) AS a, (SELECT count(*) FROM (SELECT j FROM alike UNION SELECT j FROM alike) q) AS b, count(DISTINCT j) AS c FROM alike
SELECT count(*) OVER (PARTITION BY j) AS n, j IN (SELECT j FROM alike WHERE id = 2) AS is_in FROM alike ORDER BY id
SELECT j FROM alike WHERE id < 5 EXCEPT SELECT j FROM alike WHERE id IN (1, 4)
SELECT x::jsonb AS doc FROM (VALUES ('[10]'), ('[9]'), ('[9.5]'), ('{"a":10}'), ('{"a":9}'), ('{"b":1}'), ('{"aa":1}'), ('[true]'), ('["a"]'), ('[null]'), ('[[]]'), ('[{}]'), ('[[3]]'), ('[[1,2]]'), ('[[1,[2]],0]'), ('[[1,[1,1]],0]'), ('[[1,[2]],-1]'), ('{"a":{"z":"]"}}'), ('{"a":{"b":1,"c":2}}'), ('["a b"]'), ('[]'), ('2'), (NULL)) v (x) ORDER BY 1
SELECT '[1,10]'::jsonb > '[1,9]' AS longer, '[1.0]'::jsonb <= '[1]' AS same, '[]'::jsonb < 'null' AS empty, '[0]'::jsonb > '7' AS above
