"""What asyncpg does by itself: it looks up array types in the catalog, and resets a pooled connection."""

import asyncio
from decimal import Decimal

import asyncpg


def test_arrays_cursors_copy_and_the_pool(database):
    async def main():
        async with asyncpg.create_pool(database.url(), min_size=1, max_size=1) as pool:
            async with pool.acquire() as connection:
                await connection.execute("CREATE TABLE t (id int, prices numeric(5, 2)[]); SET application_name = 'x'")
                await connection.copy_records_to_table("t", records=[(n, [Decimal("1.50"), None]) for n in range(5)])
                async with connection.transaction():
                    cursor = connection.cursor(
                        "SELECT * FROM t WHERE id = ANY ($1::int[]) ORDER BY id", [1, 3], prefetch=1
                    )
                    rows = [tuple(row) async for row in cursor]
            return rows, await pool.fetchval("SHOW application_name")

    assert asyncio.run(main()) == ([(1, [Decimal("1.50"), None]), (3, [Decimal("1.50"), None])], "")


def test_catalog_parameters_and_results_have_postgresqls_types(shop, pg_shop):
    async def ask(endpoint):
        connection = await asyncpg.connect(endpoint.url())
        query = "SELECT oid, typname, typtype FROM pg_type WHERE oid = ANY ($1) OR typname = $2 OR typelem = $3"
        statement = await connection.prepare(f"{query} ORDER BY oid")
        found = statement.get_parameters(), statement.get_attributes(), await statement.fetch([23], "text", 16)
        await connection.close()
        return found

    assert asyncio.run(ask(shop)) == asyncio.run(ask(pg_shop))
