-- One row per process. A pid is reused, so join on (trace_id, process_key).
SELECT trace_id, t.host, p.process_key, p.pid,
       max(p.name) AS process, max(p.command_line) AS command_line, max(p.runtime) AS runtime,
       min(p.ts) FILTER (WHERE p.op = 'start') AS started,
       max(p.ts) FILTER (WHERE p.op = 'end') AS ended
FROM processes p
JOIN traces t USING (trace_id)
GROUP BY ALL
