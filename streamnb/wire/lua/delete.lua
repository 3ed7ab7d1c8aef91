-- Removes the keys named in the arguments, which are declared too,
-- and leaves a key that stops workers writing back.
-- include _clock
local origin = tonumber(call('HGET', meta, 'origin') or 0)
local removed = 0
for _, name in ipairs(ARGV) do removed = removed + call('UNLINK', prefix .. name) end
if removed > 0 then call('SET', prefix .. 'deleted', whole(math.max(origin, now))) end
return removed
