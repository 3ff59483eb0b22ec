// What test_node.py has Node's driver do.

const assert = require("node:assert/strict");

const interfaces = Object.keys(require("node:os").networkInterfaces());
assert.deepEqual(interfaces, ["lo"], "The driver may be loaded only where there is no network.");
const snowflake = require("snowflake-sdk");

snowflake.configure({ logLevel: "OFF" });
const connection = snowflake.createConnection({
  account: "firn",
  username: "firn",
  password: process.env.FIRN_PASSWORD,
  accessUrl: `http://127.0.0.1:${process.env.FIRN_PORT}`,
});

const settle = (resolve, reject) => (error, _, rows) => (error ? reject(error) : resolve(rows));
const run = (sqlText, binds) =>
  new Promise((...ends) => connection.execute({ sqlText, binds, complete: settle(...ends) }));

async function main() {
  await new Promise((...ends) => connection.connect(settle(...ends)));
  await run("CREATE TABLE t (id INT, name TEXT)");
  await run("INSERT INTO t VALUES (?, ?)", [[1, "it's"], [2, null]]);
  assert.deepEqual(await run("SELECT * FROM t WHERE id >= ? ORDER BY id", [1]), [
    { ID: 1, NAME: "it's" },
    { ID: 2, NAME: null },
  ]);

  const [{ DAY, MOMENT, CLOCK, BYTES, ...plain }] = await run(`
    SELECT 1.25 AS price, 0.5::FLOAT AS share, TRUE AS yes, FALSE AS no, TO_BINARY('00ff', 'HEX') AS bytes,
      OBJECT_CONSTRUCT('k', ARRAY_CONSTRUCT(1)) AS nested, '2024-02-29'::DATE AS day,
      '2024-02-29 01:02:03.5 +02:00'::TIMESTAMP_TZ AS moment, '01:02:03'::TIME AS clock`);
  assert.equal(BYTES.toString("hex"), "00ff");
  assert.deepEqual(plain, { PRICE: 1.25, SHARE: 0.5, YES: true, NO: false, NESTED: { k: [1] } });
  assert.equal(DAY.toISOString(), "2024-02-29T00:00:00.000Z");
  assert.equal(MOMENT.toISOString(), "2024-02-28T23:02:03.500Z");
  assert.equal(CLOCK, "01:02:03");

  const many = await run("SELECT SEQ8() AS n, REPEAT('x', 100) FROM TABLE(GENERATOR(ROWCOUNT => 100000)) ORDER BY n");
  assert.equal(many.length, 100000);
  assert.ok(many.every((row, index) => row.N === index));

  await assert.rejects(run("SELECT * FROM missing"), { code: "002003", sqlState: "42S02" });
  await new Promise((...ends) => connection.destroy(settle(...ends)));
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
