-- Answers each request that nobody has answered. Arguments: group, seconds to keep a reply list,
-- then each request's entry id, token (or '') and reply.
local requests = prefix .. 'requests'
local ids = {}
local expiring = {}
for i = 3, #ARGV, 3 do
  ids[#ids + 1] = ARGV[i]
  if call('XDEL', requests, ARGV[i]) == 1 and ARGV[i + 1] ~= '' then
    local list = prefix .. 'replies:' .. ARGV[i + 1]
    local length = redis.pcall('RPUSH', list, ARGV[i + 2])
    if type(length) == 'number' then expiring[list] = length end
  end
end
for list, length in pairs(expiring) do
  call('EXPIRE', list, ARGV[2])
  if length > 200000 then call('LTRIM', list, -100000, -1) end -- Nobody is reading it.
end
return call('XACK', requests, ARGV[1], unpack(ids))
