-- One row per site that leaks in any trace. hosts counts the hosts whose name is known.
SELECT f.process, f.site, f.resource, f.type,
       count(DISTINCT t.host) AS hosts,
       count(DISTINCT trace_id) AS traces,
       sum(f.outstanding) AS outstanding,
       sum(f.retained_bytes) AS retained_bytes
FROM findings f
JOIN traces t USING (trace_id)
WHERE f.verdict = 'leak'
GROUP BY ALL
