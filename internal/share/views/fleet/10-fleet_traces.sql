-- One row per trace. A trace can be in two summary files for a time, and the last by name counts.
SELECT TRACE_COLUMNS
FROM (SELECT *, first_value(part) OVER (PARTITION BY date, trace_id ORDER BY part DESC) AS last_part FROM stored_traces) stored
WHERE part = last_part
