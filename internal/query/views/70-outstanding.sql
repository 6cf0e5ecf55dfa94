-- The number open over time: a row for each interval in which a site opened or closed anything.
WITH changes AS (
  SELECT trace_id, process_key, c.pid, c.resource, c.type, s.site, s.caller, c.interval_no,
         max(c.ts) AS ts, max(c.t_ns) AS t_ns,
         sum(c.opened - c.closed_code - c.closed_finalizer - c.closed_other_process - c.closed_lost) AS change
  FROM stack_counts c
  LEFT JOIN stack_sites s USING (trace_id, stack_id)
  GROUP BY ALL
)
SELECT trace_id, p.host, process_key, c.pid, p.process, c.resource, c.type, c.site, c.caller,
       c.interval_no, c.ts, c.t_ns, c.change,
       sum(c.change) OVER (PARTITION BY trace_id, process_key, c.resource, c.type, c.site, c.caller ORDER BY c.interval_no) AS outstanding,
       sum(c.change) OVER (PARTITION BY trace_id, process_key, c.resource ORDER BY c.interval_no) AS process_outstanding
FROM changes c
LEFT JOIN process_instances p USING (trace_id, process_key)
