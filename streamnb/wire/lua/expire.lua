-- Ends what has waited too long, and gives the ms until more will have. Arguments: lineage, the
-- most to end of each kind, the most early labels,
-- ms to keep predictions, labelled rows and early labels, the default label (or '').
-- include _owned
-- include _late
-- include _order
-- include _parts
local most, most_early = tonumber(ARGV[2]), tonumber(ARGV[3])
local unsettled = call('XRANGE', prefix .. 'labels', '-', '+', 'COUNT', 1)[1]
local clock = unsettled and math.min(now, tonumber(unsettled[1]:match('%d+'))) or now -- It may be in time.
local wait = 86400000
local function due(since, age, surplus)
  local ids = call('ZRANGEBYSCORE', since, '-inf', whole(clock - age), 'LIMIT', 0, most)
  if surplus > #ids then ids = call('ZRANGE', since, 0, math.min(surplus, most) - 1) end
  local following = call('ZRANGE', since, #ids, #ids, 'WITHSCORES')[2]
  if following then wait = math.min(wait, #ids == most and 0 or math.max(following + age - now, 500)) end
  return ipairs(ids)
end
for _, id in due(waiting_since, ARGV[4], 0) do
  if ARGV[7] == '' then erase(id) else settle(id, ARGV[7]) end
  call('HINCRBY', meta, 'expired', 1)
end
for _, id in due(labelled_since, ARGV[5], 0) do erase(id) end
for _, id in due(early_since, ARGV[6], call('ZCARD', early_since) - most_early) do
  call('XADD', events, '*', 'orphan', id, 'label', call('HGET', early, id))
  erase(id)
end
if call('EXISTS', predictions) == 0 and (call('HGET', meta, 'remembered') or '0') ~= '0' then
  call('HSET', meta, 'remembered', 0)
end
sweep()
return math.floor(wait) + 1
