-- One row per leak in each trace. Of the rows for one leak in one process, one is the latest.
WITH found AS (
  SELECT trace_id, host, process_key, pid, process, id, resource, type, site, file, line, outstanding, retained_bytes,
         started, ts, per_hour, resource_limit, seconds_to_limit, limit_at, process_exited,
         labels['service'] AS service,
         coalesce(labels['version'], module_version) AS version,
         -- Without a host's name, the same pid in two traces says nothing.
         coalesce(host, trace_id) AS machine,
         -- An attach does not see the start, so it belongs to the last process that was seen to start with that pid.
         max(process_started) OVER (PARTITION BY coalesce(host, trace_id), pid, process ORDER BY started, ts) AS last_start
  FROM chosen_findings
  WHERE verdict = 'leak'
)
SELECT trace_id, host, process_key, pid, process, service, version, id, resource, type, site, file, line,
       started, ts, outstanding, retained_bytes, per_hour, resource_limit, seconds_to_limit, limit_at, process_exited,
       row_number() OVER (PARTITION BY id, machine, pid, process, last_start ORDER BY ts DESC, trace_id, process_key) = 1 AS latest,
       max(outstanding) OVER (PARTITION BY id, machine, pid, process, last_start) AS most_outstanding,
       max(retained_bytes) OVER (PARTITION BY id, machine, pid, process, last_start) AS most_retained_bytes
FROM found
