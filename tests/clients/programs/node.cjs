// Takes a URL, and prints as JSON what node-postgres got from that server.
const { Client } = require("pg");
const Cursor = require("pg-cursor");

async function main(client) {
  const found = {};
  await client.query(
    "CREATE TABLE t (id int PRIMARY KEY, big bigint, name text, moment timestamptz, raw bytea, tags text[], doc json, ok bool)",
  );
  const insert = { name: "insert", text: "INSERT INTO t VALUES ($1, $2, $3, $4, $5, $6, $7, $8)" };
  for (let id = 1; id <= 5; id++) {
    const values = [id, "9007199254740993", null, new Date(1e12), Buffer.from([0, 255]), ["a b", 'c"', null], { id }, id > 2];
    found.inserted = (await client.query({ ...insert, values })).rowCount;
  }
  found.rows = (await client.query("SELECT * FROM t WHERE id = ANY ($1) AND moment < $2 ORDER BY id", [[2, 3], new Date()])).rows;
  found.several = (await client.query("SELECT 1 AS a; DELETE FROM t WHERE id = 5")).map((each) => [each.command, each.rowCount]);
  found.error = await client.query("INSERT INTO t (id) VALUES ($1)", [1]).catch((error) => error.code);

  const cursor = client.query(new Cursor("SELECT id FROM t WHERE id > $1 ORDER BY id", [1]));
  found.pages = [await cursor.read(2), await cursor.read(2)];
  await cursor.close();

  const columns = "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = $1 ORDER BY ordinal_position";
  found.columns = (await client.query(columns, ["t"])).rows;
  found.session = (await client.query("SELECT current_user, current_schema()")).rows;
  return found;
}

const client = new Client({ connectionString: process.argv[2] });
client
  .connect()
  .then(() => main(client))
  .then((found) => console.log(JSON.stringify(found)))
  .finally(() => client.end());
