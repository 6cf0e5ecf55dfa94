-- Who creates threads, and how many of them never end?
SELECT process, site, caller, sum(opened) AS started, sum(outstanding) AS running
FROM sites
WHERE resource = 'thread' AND attribution <> 'older'
GROUP BY ALL
ORDER BY running DESC, started DESC, process, site NULLS LAST, caller NULLS LAST
