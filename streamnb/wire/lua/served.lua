-- Keeps predictions that a mirror has answered. Arguments: the most bytes that they may take (or 0
-- for what the workers allow), whether waiting ones give way, how many the mirror has dropped, some
-- of their rows as JSON lines, then each one's id and record.
-- include _late
if call('EXISTS', meta) == 0 then return 0 end -- The model was deleted, and must leave nothing.
-- include _when_full
local budget = tonumber(ARGV[1] ~= '0' and ARGV[1] or call('HGET', meta, 'prediction_room') or 2^28)
local give_way = ARGV[2] == '1'
-- include _remembering

dropped = tonumber(ARGV[3])
for i = 5, #ARGV, 2 do remember(ARGV[i], ARGV[i + 1]) end
settle_account()

local requests = prefix .. 'requests'
if ARGV[4] ~= '' and call('XLEN', requests) < 100 then -- Without a worker they would pile up.
  call('XADD', requests, '*', 'served', '', 'jsonl', ARGV[4])
end
return 1
