-- One row per trace.
SELECT id AS trace_id, host, os, source, start AS started, duration_ns, handle_tracing,
       records, lost_events, lost_buffers, complete, labels
FROM manifests
