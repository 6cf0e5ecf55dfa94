"""Rank the call sites that leak across a fleet's traces, the most widespread first.

    leaktrace query traces --print-views spark > views.sql
    spark-submit rank_sites.py views.sql > ranking.json
"""

import argparse
import json
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql.functions import asc_nulls_last, desc


def define_views(spark, path):
    # Each printed statement, and nothing else, ends in a semicolon at the end of a line.
    for statement in Path(path).read_text(encoding="utf-8-sig").split(";\n"):
        if statement.strip():
            spark.sql(statement)


def rank(spark):
    return spark.table("leaking_sites").orderBy(
        desc("hosts"), desc("traces"), desc("outstanding"),
        "process", asc_nulls_last("site"), "resource", "type",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("views", help="the output of leaktrace query --print-views spark")
    views = parser.parse_args().views

    spark = SparkSession.builder.appName("leaktrace rank_sites").getOrCreate()
    define_views(spark, views)
    print(json.dumps([row.asDict() for row in rank(spark).collect()], indent=2))
    spark.stop()


if __name__ == "__main__":
    main()
