-- How fast does each site leak, in one process?
SELECT max(process) AS process, max(site) AS site, max(type) AS type, count(*) AS processes,
       CAST(ceil(median(per_hour)) AS BIGINT) AS median_per_hour,
       CAST(ceil(max(per_hour)) AS BIGINT) AS highest_per_hour,
       id
FROM leaks
WHERE latest
GROUP BY id
ORDER BY median_per_hour DESC NULLS LAST, id
