"""dbt builds the example project twice, with changed seeds between."""

import json
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

from serving import ROOT


def test_the_example_builds_twice(server, cursor, tmp_path):
    project = shutil.copytree(ROOT / "examples/dbt", tmp_path / "project")

    def dbt(*arguments):
        command = [Path(sys.executable).with_name("dbt"), *arguments]
        subprocess.run(command, cwd=project, env=server.environment(), check=True, timeout=120)

    def rows(columns, table):
        return cursor.execute(f"SELECT {columns} FROM shop.{table} ORDER BY 1, 2").fetchall()

    def change(seed, old, new):
        file = project / "seeds" / seed
        file.write_text(file.read_text().replace(old, new))

    dbt("build")
    assert rows("id, status", "orders") == [(1, "paid"), (2, "open"), (3, "paid")]
    assert rows("city, revenue", "revenue_by_city") == [
        ("Bergen", Decimal("7.25")),
        ("Oslo", Decimal("10.5")),
    ]

    # The first order leaves the seed, so only a model that is built incrementally still has it.
    change("raw_orders.csv", "1,1,paid,1050,2024-01-01", "4,2,paid,100,2024-01-05")
    change("raw_orders.csv", "2,1,open,2000,2024-01-02", "2,1,paid,2000,2024-01-04")
    change("raw_customers.csv", "Bergen", "Bodo")
    dbt("build")
    assert rows("id, status", "orders") == [(1, "paid"), (2, "paid"), (3, "paid"), (4, "paid")]
    assert rows("city, revenue", "revenue_by_city") == [("Bodo", Decimal("8.25")), ("Oslo", Decimal("30.5"))]
    history = rows("id, city, dbt_valid_to IS NULL", "customer_history")
    assert history == [(1, "Oslo", True), (2, "Bergen", False), (2, "Bodo", True)]

    dbt("docs", "generate")
    catalog = json.loads((project / "target/catalog.json").read_text())
    assert not catalog["errors"]
    kinds = {name: node["metadata"]["type"] for name, node in catalog["nodes"].items()}
    assert (kinds["model.shop.stg_orders"], kinds["model.shop.revenue_by_city"]) == ("VIEW", "DYNAMIC TABLE")
    orders = catalog["nodes"]["model.shop.orders"]
    assert list(orders["columns"]) == ["ID", "CUSTOMER_ID", "STATUS", "AMOUNT", "UPDATED_ON"]
    assert orders["columns"]["AMOUNT"]["comment"] == "In whole units of currency."
    assert orders["stats"]["row_count"]["value"] == 4
