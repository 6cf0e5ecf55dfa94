-- Which types grew between the first whole heap snapshot and the last?
WITH ends AS (
  SELECT trace_id, process_key, min(snapshot) AS first_snapshot, max(snapshot) AS last_snapshot
  FROM snapshots
  WHERE complete
  GROUP BY ALL
), compared AS (
  SELECT trace_id, process_key, h.pid, h.process, h.type,
         sum(CASE WHEN h.snapshot = e.first_snapshot THEN h.objects ELSE 0 END) AS first_objects,
         sum(CASE WHEN h.snapshot = e.last_snapshot THEN h.objects ELSE 0 END) AS last_objects,
         sum(CASE h.snapshot WHEN e.last_snapshot THEN h.bytes WHEN e.first_snapshot THEN -h.bytes ELSE 0 END) AS bytes_added
  FROM heap_types h
  JOIN ends e USING (trace_id, process_key)
  WHERE e.first_snapshot < e.last_snapshot
  GROUP BY ALL
)
SELECT trace_id, pid, process, type, first_objects, last_objects, bytes_added
FROM compared
WHERE bytes_added > 0
ORDER BY bytes_added DESC, trace_id, pid, type
LIMIT 20
