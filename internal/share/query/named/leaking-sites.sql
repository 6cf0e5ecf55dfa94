-- Which sites leak, and on how many hosts?
SELECT *
FROM leaking_sites
ORDER BY hosts DESC, traces DESC, outstanding DESC, process, site NULLS LAST, resource, type
