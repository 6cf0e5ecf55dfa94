-- One row per heap snapshot and type.
WITH totals AS (
  SELECT trace_id, process_key, snapshot, type_id, sum(1 + coalesce(unlisted, 0)) AS objects, sum(size * (1 + coalesce(unlisted, 0))) AS bytes
  FROM heap_objects
  GROUP BY ALL
), names AS (
  SELECT trace_id, process_key, type_id, max(name) AS name
  FROM managed_types
  GROUP BY ALL
)
SELECT trace_id, p.host, process_key, s.pid, p.process, snapshot, s.ts, s.complete,
       coalesce(n.name, '0x' || lower(hex(type_id))) AS type,
       sum(t.objects) AS objects, sum(t.bytes) AS bytes
FROM totals t
JOIN snapshots s USING (trace_id, process_key, snapshot)
LEFT JOIN process_instances p USING (trace_id, process_key)
LEFT JOIN names n USING (trace_id, process_key, type_id)
GROUP BY ALL
