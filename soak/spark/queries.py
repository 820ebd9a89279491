"""Writes generated sales as Parquet, then joins, groups and ranks them."""

from pyspark.sql import SparkSession

CUSTOMERS = """
    SELECT id, concat('c', hex(hash(id))) AS name, pmod(hash(id, 1), 25) AS region FROM range(0, 100000, 1, 4)"""
SALES = """
    SELECT id, pmod(xxhash64(id), 100000) AS customer, cast(pmod(hash(id, 2), 99999) / 100 AS decimal(8, 2)) AS amount,
           date_add(DATE '2020-01-01', pmod(hash(id, 3), 1000)) AS day
    FROM range(0, 3000000, 1, 4)"""
QUERIES = [
    """SELECT /*+ MERGE(c) */ region, count(*), sum(amount), count(DISTINCT customer), max(name)
       FROM sales s JOIN customers c ON s.customer = c.id GROUP BY region ORDER BY region""",
    """SELECT month, customer, total FROM (
         SELECT *, row_number() OVER (PARTITION BY month ORDER BY total DESC, customer) AS place FROM (
           SELECT trunc(day, 'month') AS month, customer, sum(amount) AS total FROM sales GROUP BY 1, 2))
       WHERE place = 1 ORDER BY month""",
]


def main() -> None:
    spark = SparkSession.builder.getOrCreate()
    spark.sql(CUSTOMERS).createOrReplaceTempView("customers")
    spark.sql(SALES).write.mode("overwrite").parquet("sales")
    spark.read.parquet("sales").createOrReplaceTempView("sales")
    for query in QUERIES:
        for row in spark.sql(query).collect():
            print(*row)
    spark.stop()


main()
