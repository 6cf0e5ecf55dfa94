-- Who creates threads, and how many of them never end?
SELECT process, site, caller, sum(opened) AS started, sum(outstanding) AS never_ended
FROM sites
WHERE resource = 'thread' AND attribution = 'event'
GROUP BY ALL
ORDER BY never_ended DESC, started DESC, process, site NULLS LAST, caller NULLS LAST
