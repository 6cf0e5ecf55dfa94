-- One row per finding that is not balanced.
SELECT FINDING_COLUMNS
FROM (SELECT *, max(part) OVER (PARTITION BY date, trace_id) AS last_part FROM stored_findings) stored
WHERE part = last_part
