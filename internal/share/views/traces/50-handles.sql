-- One row per lifetime of a kernel handle or GC handle. Where the trace lacks the open or the close, those columns are NULL.
WITH lifetimes AS (
  SELECT trace_id, handle_id,
         coalesce(o.process_key, c.process_key) AS process_key,
         coalesce(o.resource, c.resource) AS resource,
         coalesce(o.type, c.type) AS type,
         coalesce(o.handle, c.handle) AS handle,
         coalesce(o.object, c.object) AS object,
         o.op AS opened_by, o.ts AS opened_at, o.t_ns AS opened_ns,
         o.actor_pid AS creator_pid, o.tid AS creator_tid, o.stack_id,
         c.closed_by, c.ts AS closed_at, c.t_ns AS closed_ns,
         c.actor_pid AS closer_pid, c.tid AS closer_tid, c.stack_id AS closer_stack_id
  FROM (SELECT * FROM handle_events WHERE op <> 'close') o
  FULL JOIN (SELECT * FROM handle_events WHERE op = 'close') c USING (trace_id, handle_id)
), names AS (
  SELECT trace_id, handle_id, max(name) AS name
  FROM (SELECT trace_id, handle_id, name FROM object_names
        UNION ALL
        SELECT trace_id, handle_id, name FROM unclosed WHERE name IS NOT NULL) named
  GROUP BY ALL
)
SELECT trace_id, p.host, process_key, p.pid, p.process, handle_id, h.resource, h.type, n.name,
       -- chr(92) is a backslash, which the two dialects quote differently.
       coalesce(h.type = 'File' AND split_part(n.name, chr(92), 2) = 'Device' AND split_part(n.name, chr(92), 3) = 'Afd', false) AS socket,
       h.handle, h.object,
       h.opened_by, h.opened_at, h.opened_ns, h.creator_pid, h.creator_tid,
       stack_id, s.site, s.file, s.line, s.caller,
       h.closed_by, h.closed_at, h.closed_ns, h.closer_pid, h.closer_tid, z.site AS closer_site,
       coalesce(h.closed_by, 'exit') = 'exit' AS outstanding
FROM lifetimes h
LEFT JOIN process_instances p USING (trace_id, process_key)
LEFT JOIN names n USING (trace_id, handle_id)
LEFT JOIN stack_sites s USING (trace_id, stack_id)
LEFT JOIN (SELECT trace_id, stack_id AS closer_stack_id, site FROM stack_sites) z USING (trace_id, closer_stack_id)
