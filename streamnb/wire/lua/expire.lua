-- Ends what has waited too long, and gives the ms until more will have. Arguments: lineage, the
-- most to end of each kind, the most early labels,
-- ms to keep predictions, labelled rows and early labels, the default label (or ''), the bytes that
-- predictions may take.
-- include _owned
-- include _late
-- include _order
-- include _parts
local most = tonumber(ARGV[2])
local most_early = tonumber(ARGV[3])
local waiting_age, labelled_age, early_age, default_label = unpack(ARGV, 4, 7)
if call('HGET', meta, 'prediction_room') ~= ARGV[8] then call('HSET', meta, 'prediction_room', ARGV[8]) end
local queued = call('XRANGE', prefix .. 'labels', '-', '+', 'COUNT', 1)[1]
local clock = queued and math.min(now, tonumber(queued[1]:match('%d+'))) or now -- It may be in time.
local wait = 86400000
local function due(since, age, surplus)
  local ids = call('ZRANGEBYSCORE', since, '-inf', whole(clock - age), 'LIMIT', 0, most)
  if surplus > #ids then ids = call('ZRANGE', since, 0, math.min(surplus, most) - 1) end
  local following = call('ZRANGE', since, #ids, #ids, 'WITHSCORES')[2]
  if following then wait = math.min(wait, #ids == most and 0 or math.max(following + age - now, 500)) end
  return ipairs(ids)
end
for _, id in due(waiting_since, waiting_age, 0) do
  if default_label == '' then erase(id) else log_label(id, default_label) end
  call('HINCRBY', meta, 'expired', 1)
end
for _, id in due(labelled_since, labelled_age, 0) do erase(id) end
for _, id in due(early_since, early_age, call('ZCARD', early_since) - most_early) do
  call('XADD', events, '*', 'orphan', id, 'label', call('HGET', early, id))
  erase(id)
end
if call('EXISTS', predictions) == 0 and (call('HGET', meta, 'remembered') or '0') ~= '0' then
  call('HSET', meta, 'remembered', 0)
end
sweep()
return math.floor(wait) + 1
