-- stack_counts, which --keep survivors leaves whole, with each row's site and its change in the number open.
-- It leaves out what cannot be followed to both ends: handles older than the trace, and timers.
SELECT trace_id, stack_id, c.process_key, c.pid, c.resource, c.type, c.attribution, s.site, s.file, s.line, s.caller,
       c.interval_no, c.ts, c.t_ns,
       c.opened, c.closed_code, c.closed_finalizer, c.closed_other_process, c.closed_lost, c.closed_exit,
       c.opened - c.closed_code - c.closed_finalizer - c.closed_other_process - c.closed_lost AS change
FROM stack_counts c
LEFT JOIN stack_sites s USING (trace_id, stack_id)
WHERE c.attribution NOT IN ('older', 'left_in_child') AND c.resource <> 'timer'
