"""SQLAlchemy's ORM and reflection, on each of its three PostgreSQL drivers."""

import asyncio
import enum
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.asyncio import create_async_engine

pytestmark = pytest.mark.parametrize("driver", ["psycopg2", "psycopg", "asyncpg"])

PARTS = "columns pk_constraint foreign_keys indexes unique_constraints check_constraints table_comment"


def run(endpoint, driver, work):
    """`work(connection)`, whether or not the driver is asynchronous."""
    url = endpoint.url(f"postgresql+{driver}")
    if driver != "asyncpg":
        with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
            return work(connection)

    async def main():
        async with create_async_engine(url, poolclass=sa.NullPool).connect() as connection:
            return await connection.run_sync(work)

    return asyncio.run(main())


def reflect(connection):
    inspector = sa.inspect(connection)
    found = {
        "default schema": inspector.default_schema_name,
        "schemas": [name for name in inspector.get_schema_names() if name != "__pipeline__"],
        "tables": sorted(inspector.get_table_names()) + inspector.get_table_names("sales"),
        "views": inspector.get_view_names(),
        "materialized views": inspector.get_materialized_view_names(),
        "sequences": inspector.get_sequence_names(),
        "enums": inspector.get_enums(),
        "exists": [inspector.has_table(name) for name in ("orders", "totals", "nothing")],
    }
    for schema in (None, "sales"):
        for part in PARTS.split():
            listed = getattr(inspector, f"get_multi_{part}")(schema, kind=sa.engine.ObjectKind.ANY)
            found |= {(part, *table): repr(value) for table, value in listed.items()}
    return found


def test_reflection_is_the_same_as_on_postgresql(shop, pg_shop, driver):
    assert run(shop, driver, reflect) == run(pg_shop, driver, reflect)


class Base(orm.DeclarativeBase):
    pass


class Genre(enum.Enum):
    poetry = 1
    prose = 2


class Author(Base):
    __tablename__ = "author"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    name: orm.Mapped[str] = orm.mapped_column(sa.String(40), unique=True)
    books: orm.Mapped[list["Book"]] = orm.relationship(order_by="Book.id")


class Book(Base):
    __tablename__ = "book"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    author_id: orm.Mapped[int] = orm.mapped_column(sa.ForeignKey("author.id"), index=True)
    genre: orm.Mapped[Genre]
    price: orm.Mapped[Decimal] = orm.mapped_column(sa.Numeric(8, 2))
    rating: orm.Mapped[float]
    cover: orm.Mapped[bytes]
    printed: orm.Mapped[datetime] = orm.mapped_column(sa.DateTime(timezone=True))
    tags: orm.Mapped[list[str]] = orm.mapped_column(postgresql.ARRAY(sa.Text))
    extra: orm.Mapped[dict] = orm.mapped_column(postgresql.JSONB)


BOOK = {
    "genre": Genre.prose,
    "price": Decimal("9.99"),
    "rating": 0.1234567890123,
    "cover": b"\x00\xff\\",
    "printed": datetime(2020, 2, 29, 12, tzinfo=UTC),
    "tags": ["a b", 'c"d'],
    "extra": {"pages": [1, None]},
}


def use_the_orm(connection):
    Base.metadata.create_all(connection)
    Base.metadata.create_all(connection)
    connection.commit()
    with orm.Session(connection) as session:
        session.add_all([Author(name="O'Neil\\", books=[Book(**BOOK), Book(**BOOK)]), Author(name="b")])
        session.commit()
        author = session.scalars(sa.select(Author).where(Author.name.like("O%")).limit(1)).one()
        assert (author.id, author.name, [book.id for book in author.books]) == (1, "O'Neil\\", [1, 2])
        assert {name: getattr(author.books[0], name) for name in BOOK} == BOOK
        author.books[0].price += 1
        session.delete(author.books[1])
        session.commit()
        with pytest.raises(sa.exc.IntegrityError):
            session.add(Author(name="b"))
            session.commit()
        session.rollback()
        streamed = session.execute(sa.select(Book.price).execution_options(yield_per=1))
        assert streamed.scalars().all() == [Decimal("10.99")]
    Base.metadata.drop_all(connection)
    connection.commit()
    assert sa.inspect(connection).get_table_names() == []


def test_orm(database, driver):
    run(database, driver, use_the_orm)


def test_a_materialized_view_is_reflected_and_read(database, driver):
    def work(connection):
        connection.exec_driver_sql("CREATE TABLE t AS SELECT 1 AS a")
        connection.exec_driver_sql("CREATE MATERIALIZED VIEW v COMMENT 'doubled' AS SELECT a * 2 AS b FROM t")
        view = sa.Table("v", sa.MetaData(), autoload_with=connection)
        definition = sa.inspect(connection).get_view_definition("v")
        return view.comment, definition, connection.execute(sa.select(view.c.b)).all()

    assert run(database, driver, work) == ("doubled", " SELECT a * 2 AS b FROM t;", [(2,)])
