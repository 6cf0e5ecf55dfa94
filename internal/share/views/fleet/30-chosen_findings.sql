-- Replace this view to narrow the ones below it, by date or by label.
SELECT * FROM fleet_findings
