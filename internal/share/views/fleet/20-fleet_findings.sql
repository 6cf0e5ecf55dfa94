-- One row per finding that is not balanced. With max in place of first_value, DuckDB would read every file twice.
SELECT FINDING_COLUMNS
FROM (SELECT *, first_value(part) OVER (PARTITION BY date, trace_id ORDER BY part DESC) AS last_part FROM stored_findings) stored
WHERE part = last_part
