-- Keeps predictions that have ids, then replies. Arguments: the most bytes that they may take,
-- whether waiting ones give way to new ones, the number of arguments that follow for that (each
-- prediction's request entry, id and record), then those of `reply`.
-- include _late
-- include _when_full
local budget = tonumber(ARGV[1])
local give_way = ARGV[2] == '1'
local last = ARGV[3] + 3
-- include _remembering

for i = 4, last, 3 do
  local is_unanswered = #call('XRANGE', prefix .. 'requests', ARGV[i], ARGV[i]) == 1
  if is_unanswered then remember(ARGV[i + 1], ARGV[i + 2]) end
end
settle_account()

local ARGV = {unpack(ARGV, last + 1)}
-- include reply
