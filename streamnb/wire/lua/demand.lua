-- How much a name needs a worker, as one of the numbers in service/admission.py. A stream of
-- requests that is all there is goes once it is empty.
-- include _clock
local requests = prefix .. 'requests'
if call('EXISTS', events, prefix .. 'labels') > 0 then return 3 end
local waiting = redis.pcall('XLEN', requests)
if type(waiting) ~= 'number' then return 2 end -- Whoever serves it reports the key's wrong type.
if call('EXISTS', meta) == 1 then return (waiting > 0 or call('EXISTS', prefix .. 'predictions') == 1) and 2 or 0 end
if waiting > 0 then return 1 end
if call('EXISTS', requests) == 0 then return 0 end
local info = call('XINFO', 'STREAM', requests)
for i = 1, #info, 2 do
  -- Within the same millisecond, a new stream would give a new request an answered one's id.
  if info[i] == 'last-generated-id' and tonumber(info[i + 1]:match('%d+')) >= now then return 1 end
end
call('DEL', requests)
return 0
