-- The number open over time: a row for each interval in which a site opened or closed anything.
WITH changes AS (
  SELECT trace_id, process_key, pid, resource, type, site, caller, interval_no, ts, t_ns, sum(change) AS change
  FROM site_counts
  GROUP BY ALL
)
SELECT trace_id, p.host, process_key, c.pid, p.process, c.resource, c.type, c.site, c.caller,
       c.interval_no, c.ts, c.t_ns, c.change,
       sum(c.change) OVER (PARTITION BY trace_id, process_key, c.resource, c.type, c.site, c.caller ORDER BY c.interval_no) AS outstanding,
       sum(c.change) OVER (PARTITION BY trace_id, process_key, c.resource ORDER BY c.interval_no) AS process_outstanding
FROM changes c
LEFT JOIN process_instances p USING (trace_id, process_key)
