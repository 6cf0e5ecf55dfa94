-- One row per process, type, site and caller. It counts from stack_counts, which --keep survivors leaves whole.
SELECT trace_id, p.host, process_key, c.pid, p.process, c.resource, c.type, c.attribution,
       s.site, s.file, s.line, s.caller,
       sum(c.opened) AS opened,
       sum(c.closed_code) AS closed_code,
       sum(c.closed_finalizer) AS closed_finalizer,
       sum(c.closed_other_process) AS closed_other_process,
       sum(c.closed_lost) AS closed_lost,
       sum(c.closed_exit) AS closed_exit,
       -- A handle that the exit closed was never closed by the program.
       sum(c.opened - c.closed_code - c.closed_finalizer - c.closed_other_process - c.closed_lost) AS outstanding
FROM stack_counts c
LEFT JOIN process_instances p USING (trace_id, process_key)
LEFT JOIN stack_sites s USING (trace_id, stack_id)
GROUP BY ALL
