-- What did the finalizer release after each garbage collection?
WITH timeline AS (
  SELECT trace_id, process_key, t_ns, gc_number, NULL AS resource, NULL AS type, NULL AS stack_id, 0 AS released
  FROM gcs
  UNION ALL
  SELECT trace_id, process_key, t_ns, NULL, resource, type, stack_id, closed_finalizer
  FROM stack_counts
  WHERE closed_finalizer > 0
), releases AS (
  -- Handles are counted by interval, so they go to the last collection that began before the interval's end.
  SELECT trace_id, process_key, max(gc_number) OVER (PARTITION BY trace_id, process_key ORDER BY t_ns) AS gc_number,
         resource, type, stack_id, released
  FROM timeline
  UNION ALL
  SELECT trace_id, process_key, gc_number, 'object', type, stack_id, count
  FROM finalizations
)
SELECT trace_id, p.pid, p.process, gc_number, g.ts, g.generation, r.resource, r.type, s.site, sum(r.released) AS finalized
FROM releases r
LEFT JOIN gcs g USING (trace_id, process_key, gc_number)
LEFT JOIN process_instances p USING (trace_id, process_key)
LEFT JOIN stack_sites s USING (trace_id, stack_id)
WHERE r.released > 0
GROUP BY ALL
ORDER BY trace_id, pid, ts NULLS FIRST, finalized DESC, resource, type, site NULLS LAST
