// Reads every relation through a pool of node-postgres. Usage: node node_check.cjs URL
const assert = require("node:assert/strict");
const { Pool } = require("pg");

async function main() {
  const pool = new Pool({ connectionString: process.argv[2], max: 3 });
  const rows = async (sql, ...values) => (await pool.query(sql, values)).rows;
  const relations = await rows(
    `SELECT table_schema || '.' || table_name AS name, count(*)::int AS columns
     FROM information_schema.columns WHERE table_schema <> ALL($1) GROUP BY 1`,
    ["pg_catalog", "information_schema"],
  );
  assert.ok(relations.length > 30);
  const read = async ({ name, columns }) =>
    assert.equal((await pool.query(`SELECT * FROM ${name}`)).fields.length, columns);
  await Promise.all(relations.map(read));

  const [episode] = await rows(
    `SELECT installed_at, hydration_time, details FROM episodes
     WHERE export_id = ANY($1) AND dataflow_id = ANY($2) AND installed_at >= $3 AND hydration_time > $4`,
    ["u1", 'a "b", c'],
    [1, 1000],
    new Date("2026-03-01T09:00:00Z"),
    "1 second",
  );
  assert.deepEqual(episode.installed_at, new Date("2026-03-01T09:00:00Z"));
  assert.deepEqual({ ...episode.hydration_time }, { seconds: 1, milliseconds: 500 });
  assert.deepEqual(episode.details, { as_of: "1" });
  await pool.end();
}

main();
