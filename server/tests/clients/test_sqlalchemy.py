"""snowflake-sqlalchemy: the ORM, and reflection."""

from decimal import Decimal

import pytest
import sqlalchemy as sa
from snowflake.sqlalchemy import URL
from sqlalchemy.orm import DeclarativeBase, Session


class Base(DeclarativeBase):
    pass


class Customer(Base):
    __tablename__ = "customers"
    id = sa.Column(sa.Integer, primary_key=True, autoincrement=False)
    name = sa.Column(sa.String(20), nullable=False, comment="As on the invoice")
    balance = sa.Column(sa.Numeric(10, 2))
    joined = sa.Column(sa.Date)


@pytest.fixture
def engine(server):
    settings = server.settings()
    protocol = settings.pop("protocol")
    engine = sa.create_engine(URL(**settings), connect_args={"protocol": protocol})
    Base.metadata.create_all(engine)
    yield engine
    engine.dispose()


def test_the_orm_commits_and_rolls_back(engine):
    with Session(engine) as session:
        session.add_all([Customer(id=1, name="Ada", balance=Decimal("1.50")), Customer(id=2, name="Bo")])
        session.commit()
        session.get(Customer, 1).balance += 1
        session.commit()
        session.delete(session.get(Customer, 2))
        session.flush()
        session.rollback()
        found = session.execute(sa.select(Customer.name, Customer.balance).order_by(Customer.id)).all()
    assert found == [("Ada", Decimal("2.50")), ("Bo", None)]


def test_reflection_finds_what_was_defined(engine):
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE VIEW names AS SELECT name FROM customers")
        connection.exec_driver_sql("INSERT INTO customers (id, name) VALUES (1, 'Ada')")
    inspector = sa.inspect(engine)
    assert "public" in inspector.get_schema_names()
    assert inspector.get_table_names() == ["customers"]
    assert inspector.get_view_names() == ["names"]
    assert not inspector.has_table("missing")

    reflected = sa.MetaData()
    reflected.reflect(engine)
    table = reflected.tables["customers"]
    assert table.columns.keys() == ["id", "name", "balance", "joined"]
    assert table.primary_key.columns.keys() == ["id"]
    name, balance = table.c.name, table.c.balance
    assert (name.type.length, name.nullable, name.comment) == (20, False, "As on the invoice")
    assert (balance.type.precision, balance.type.scale) == (10, 2)
    assert isinstance(table.c.joined.type, sa.Date)
    with engine.connect() as connection:
        assert connection.execute(table.select()).all() == [(1, "Ada", None, None)]
