-- Since which version does each site leak?
WITH numbered AS (
  SELECT id, process, site, type, version, started,
         -- Versions such as 1.4.2 go by their numbers, and others by when they were first recorded.
         try_cast(regexp_extract(version, '^v?([0-9]+)([.]|$)', 1) AS BIGINT) AS major,
         try_cast(regexp_extract(version, '^v?[0-9]+[.]([0-9]+)', 1) AS BIGINT) AS minor,
         try_cast(regexp_extract(version, '^v?[0-9]+[.][0-9]+[.]([0-9]+)', 1) AS BIGINT) AS patch,
         try_cast(regexp_extract(version, '^v?[0-9]+[.][0-9]+[.][0-9]+[.]([0-9]+)', 1) AS BIGINT) AS build
  FROM leaks
), versions AS (
  SELECT id, version, max(process) AS process, max(site) AS site, max(type) AS type,
         min(started) AS first_seen, max(started) AS last_seen,
         CASE WHEN version IS NOT NULL THEN row_number() OVER (
           PARTITION BY id
           ORDER BY major NULLS LAST, minor NULLS FIRST, patch NULLS FIRST, build NULLS FIRST, min(started), version
         ) END AS nth
  FROM numbered
  GROUP BY id, version, major, minor, patch, build
)
SELECT max(process) AS process, max(site) AS site, max(type) AS type,
       min_by(version, nth) AS first_version, max_by(version, nth) AS last_version, count(version) AS versions,
       min(first_seen) AS first_seen, max(last_seen) AS last_seen, id
FROM versions
GROUP BY id
ORDER BY first_seen DESC, id
