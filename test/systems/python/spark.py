import json
import sys

from pyspark.sql import SparkSession
from worker import serve

uri, warehouse, settings = sys.argv[1:]
spark = (
    SparkSession.builder.master("local[1]")
    .config("spark.ui.enabled", "false")
    .config("spark.sql.shuffle.partitions", "1")
    .config("spark.sql.warehouse.dir", f"file://{warehouse}")
    .config("spark.hadoop.hive.metastore.uris", uri)
    .config("spark.hadoop.hive.exec.dynamic.partition.mode", "nonstrict")
    .config(map=json.loads(settings))
    .enableHiveSupport()
    .getOrCreate()
)
serve(sql=lambda statement: [list(row) for row in spark.sql(statement).collect()])
spark.stop()
