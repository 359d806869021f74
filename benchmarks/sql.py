"""Reading a table from PostgreSQL, beside `pandas.read_sql`. It replaces the table `benchmark`."""

import argparse
import sys

from benchmarks import commands, table, timing
from churncore.config.locations import DatabaseTable
from churncore.io.databases.writing import write_rows

OURS = """
import sys
from churncore.io.tables.reading import open_source
(part,) = open_source(sys.argv[1] + "#benchmark")
assert sum(map(len, part.read(part.schema.names)))
"""
PEER = """
import sys, pandas
url = sys.argv[1].replace("postgresql:", "postgresql+psycopg2:")
assert len(pandas.read_sql("SELECT * FROM benchmark", url))
"""


def main() -> None:
    """Run the benchmark, and fail if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as postgresql://user@127.0.0.1/scratch")
    url, found = parser.parse_args().url, []
    print(timing.machine())
    for rows in (500_000, 2_000_000):
        cells = table.customers(rows)
        write_rows(DatabaseTable(url, "benchmark"), cells.schema, cells.to_batches(), True, None)
        found.append(commands.python("-c", OURS, url))
    peer = commands.python("-c", PEER, url)
    print(f"churncast: {found[0]} and {found[1]}. pandas: {peer}")
    met = [
        timing.verdict("whole command", rows, found[1].seconds, peer.seconds, 3),
        commands.check("memory for 4 times the rows", found[1].gigabytes / found[0].gigabytes, 1.2),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
