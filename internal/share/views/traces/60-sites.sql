-- One row per process, type, site and caller. What the exit closed is outstanding: the program never closed it.
SELECT trace_id, p.host, process_key, c.pid, p.process, c.resource, c.type, c.attribution,
       c.site, c.file, c.line, c.caller,
       sum(c.opened) AS opened,
       sum(c.closed_code) AS closed_code,
       sum(c.closed_finalizer) AS closed_finalizer,
       sum(c.closed_other_process) AS closed_other_process,
       sum(c.closed_lost) AS closed_lost,
       sum(c.closed_exit) AS closed_exit,
       sum(c.change) AS outstanding
FROM site_counts c
LEFT JOIN process_instances p USING (trace_id, process_key)
GROUP BY ALL
