import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import pg from "pg";
import { findPostgres, startPostgres } from "../../test/support/postgres-server.js";

/** Calls `work({ name, create, connect })` for each database. `connect` gives a plain `{ query, close }`. */
export async function eachDatabase(work) {
  const folder = mkdtempSync(join(tmpdir(), "runmeter-bench-"));
  let count = 0;
  try {
    await work({
      name: "SQLite",
      create: async () => join(folder, `${count++}.db`),
      connect(path) {
        const db = new Sqlite(path);
        return { query: async (sql) => db.prepare(sql).all(), close: async () => db.close() };
      },
    });
  } finally {
    rmSync(folder, { recursive: true });
  }
  if (!findPostgres()) return console.error("Skipped PostgreSQL: initdb and pg_ctl were not found.");
  const server = await startPostgres();
  const connect = (url) => {
    const pool = new pg.Pool({ connectionString: url, max: 1 });
    return { query: (sql) => pool.query(sql), close: () => pool.end() };
  };
  async function create() {
    const admin = connect(server.url);
    await admin.query(`CREATE DATABASE bench_${count}`).finally(admin.close);
    return server.url.replace(/postgres$/, `bench_${count++}`);
  }
  await work({ name: "PostgreSQL", create, connect }).finally(() => server.remove());
}
