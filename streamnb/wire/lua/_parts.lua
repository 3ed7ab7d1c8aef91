-- Large snapshots are stored in parts. `uploads` has each one's count, latest time and owner.
-- It needs _clock and _order.
local parts = prefix .. 'parts'
local uploads = prefix .. 'uploads'

-- Gives a value's parts an owner. Gives their token, '' for a whole value, or nil if any is gone.
local function claim(value, owner)
  local token, count = value:sub(1, 60):match('^STREAMNB%-PARTS (%x+) (%d+)$')
  if not token then return '' end
  if (call('HGET', uploads, token) or ''):match('^%d+') ~= count then return nil end
  call('HSET', uploads, token, count .. ' ' .. whole(now) .. ' ' .. owner)
  return token
end

-- Deletes the parts that nothing refers to any more, or that nobody claimed within a minute.
local function sweep()
  local all = call('HGETALL', uploads)
  if #all == 0 then return end
  local newest_token, previous_token, fallback, held =
    unpack(call('HMGET', meta, 'snapshot_parts', 'previous_parts', 'fallback', 'archive_position'))
  if held and fallback and before(held, fallback) then fallback = held end
  for i = 1, #all, 2 do
    local token = all[i]
    local count, time, owner, id = all[i + 1]:match('^(%d+) (%d+) (%a+) ?(.*)')
    local stays = now - time < 60000
    if owner == 'stored' then stays = token == newest_token or token == previous_token end
    if owner == 'history' then stays = call('ZSCORE', prefix .. 'history', id) end
    if owner == 'log' then stays = not before(id, fallback or '0-0') end
    if not stays then
      for number = 1, tonumber(count) do call('HDEL', parts, token .. ':' .. number) end
      call('HDEL', uploads, token)
    end
  end
end
