-- One row per stack that has a frame of the program's own: the innermost is the site, the next its caller.
SELECT trace_id, stack_id, frame AS site, file, line, caller
FROM (
  SELECT trace_id, stack_id, frame, file, line,
         lead(frame) OVER outwards AS caller,
         row_number() OVER outwards AS nth
  FROM frames
  WHERE own
  WINDOW outwards AS (PARTITION BY trace_id, stack_id ORDER BY depth)
) own_frames
WHERE nth = 1
