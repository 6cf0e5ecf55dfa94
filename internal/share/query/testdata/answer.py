"""Usage: answer.py STEPS ANSWERS. Takes a JSON list of steps in one Spark session, and writes the rows of each.

A step is a query, a file of views to load, or "rank" for the ranking of rank_sites.py.
"""

import datetime
import json
import sys

from pyspark.sql import SparkSession

import rank_sites


def as_duckdb_prints(time):
    if not isinstance(time, datetime.datetime):
        return time.isoformat()
    return time.strftime("%Y-%m-%d %H:%M:%S.%f").rstrip("0").rstrip(".") + "+00"


def take(step):
    if step.endswith(".sql"):
        rank_sites.define_views(spark, step)
        return []
    result = rank_sites.rank(spark) if step == "rank" else spark.sql(step)
    return [row.asDict() for row in result.collect()]


steps, answers = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()
with open(steps, encoding="utf-8") as file:
    rows = [take(step) for step in json.load(file)]
with open(answers, "w", encoding="utf-8") as file:
    json.dump(rows, file, default=as_duckdb_prints)
