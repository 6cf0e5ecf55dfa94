-- Which sites leak, and on how many hosts?
WITH ranked AS (
  SELECT *, row_number() OVER (PARTITION BY id ORDER BY ts DESC, trace_id, process_key) AS age
  FROM leaks
)
SELECT max(process) FILTER (WHERE age = 1) AS process,
       max(site) FILTER (WHERE age = 1) AS site,
       max(resource) AS resource,
       max(type) AS type,
       count(DISTINCT host) AS hosts,
       count(DISTINCT trace_id) AS traces,
       sum(most_outstanding) FILTER (WHERE latest) AS outstanding,
       sum(most_retained_bytes) FILTER (WHERE latest) AS retained_bytes,
       count(*) FILTER (WHERE latest) AS processes,
       max(line) FILTER (WHERE age = 1) AS line,
       id
FROM ranked
GROUP BY id
ORDER BY hosts DESC, traces DESC, outstanding DESC, id
