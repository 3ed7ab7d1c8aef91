-- Starts every script. Each key that a script names as below is declared with it.
local call = redis.call
local meta = KEYS[1]
local prefix = meta:sub(1, -5)
local events = prefix .. 'events'
