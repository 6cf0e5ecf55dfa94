-- Which hosts reach their limit first?
SELECT host, process, pid, site, type, resource_limit, CAST(floor(seconds_to_limit) AS BIGINT) AS seconds_to_limit,
       limit_at, process_exited, id, trace_id
FROM leaks
WHERE latest AND limit_at IS NOT NULL
ORDER BY process_exited, limit_at, trace_id, process_key, id
