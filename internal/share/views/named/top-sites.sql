-- Which call sites leave the most open?
SELECT process, resource, type, site, caller,
       sum(opened) AS opened, sum(closed_finalizer) AS finalized, sum(outstanding) AS outstanding
FROM sites
WHERE attribution IN ('event', 'inferred')
GROUP BY ALL
HAVING sum(sites.outstanding) + sum(closed_finalizer) > 0
ORDER BY outstanding DESC, finalized DESC, process, resource, type, site NULLS LAST, caller NULLS LAST
LIMIT 20
