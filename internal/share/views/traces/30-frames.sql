-- The stacks table, with each frame spelled as the report spells it.
SELECT s.*,
       coalesce(s.module || '!' || s.function,
                s.function,
                s.module || '+0x' || lower(hex(coalesce(s.module_offset, 0))),
                '0x' || lower(hex(s.address))) AS frame
FROM stacks s
