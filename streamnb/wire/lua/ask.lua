-- Appends a question about the model, even to a full Redis. The arguments are its fields.
-- include _when_full
return call('XADD', prefix .. 'requests', '*', unpack(ARGV))
