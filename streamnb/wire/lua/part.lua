-- Stores one part of a large snapshot. Arguments: token, number, purpose, data.
-- include _clock
local token = ARGV[1]
local number = tonumber(ARGV[2])
local purpose = ARGV[3]
local uploads = prefix .. 'uploads'
if number == 1 and purpose == 'checkpoint' then -- One at a time is enough.
  local all = call('HGETALL', uploads)
  for i = 1, #all, 2 do
    local time = all[i + 1]:match('^%d+ (%d+) checkpoint$')
    if all[i] ~= token and time and now - time < 3000 then return 0 end
  end
end
if purpose ~= 'restore' then
-- include _when_full
end
-- After a failover earlier parts may be gone. The count then stays short, and no script claims it.
if tonumber((call('HGET', uploads, token) or '0'):match('^%d+')) == number - 1 then
  call('HSET', prefix .. 'parts', token .. ':' .. number, ARGV[4])
  call('HSET', uploads, token, number .. ' ' .. whole(now) .. ' ' .. purpose)
end
return 1
