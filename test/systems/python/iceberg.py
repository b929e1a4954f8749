import json
import sys

import pyarrow
from pyiceberg.catalog.hive import HiveCatalog
from pyiceberg.exceptions import CommitFailedException
from worker import serve

uri, warehouse, settings = sys.argv[1:]
catalog = HiveCatalog("test", uri=uri, warehouse=f"file://{warehouse}", **json.loads(settings))
schema = pyarrow.schema([("id", pyarrow.int64())])


def create(namespace, name):
    catalog.create_namespace(namespace, {"location": f"file://{warehouse}/{namespace}"})
    catalog.create_table((namespace, name), schema)


def append(name, ids):
    """One commit for each id. A commit that loses to another writer is made again."""
    for id in ids:
        for _ in range(50):
            try:
                catalog.load_table(name).append(pyarrow.table({"id": [id]}, schema))
                break
            except CommitFailedException:
                continue
        else:
            raise RuntimeError(f"row {id} never committed")


serve(
    create=create,
    append=append,
    ids=lambda name: sorted(catalog.load_table(name).scan().to_arrow()["id"].to_pylist()),
    tables=catalog.list_tables,
    drop=catalog.drop_table,
)
