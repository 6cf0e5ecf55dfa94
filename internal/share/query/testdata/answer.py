"""Usage: answer.py VIEWS QUERIES ANSWERS. Answers a JSON list of queries, then gives the job's ranking, in one Spark session."""

import json
import sys

from pyspark.sql import SparkSession

import rank_sites


def as_duckdb_prints(time):
    return time.strftime("%Y-%m-%d %H:%M:%S.%f").rstrip("0").rstrip(".") + "+00"


views, queries, answers = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()
rank_sites.define_views(spark, views)
with open(queries, encoding="utf-8") as file:
    results = [spark.sql(query) for query in json.load(file)] + [rank_sites.rank(spark)]
with open(answers, "w", encoding="utf-8") as file:
    json.dump([[row.asDict() for row in result.collect()] for result in results], file, default=as_duckdb_prints)
