-- One node's exchange with its cluster. Every time is Redis's own, in milliseconds.
--
-- KEYS  the cluster's five, this node's, then one for each bucket
-- ARGV  node, sequence, epoch, cursor, most marks, buckets (packed), then a mark and its time, ...
local epoch_key, nodes, log, marks, expiries, sequence_key = unpack(KEYS, 1, 6)
local node, sequence, cursor = ARGV[1], tonumber(ARGV[2]), ARGV[4]
local NODE_MS, RETRY_MS, SHARED_MS, LIFTED_MS, SAME_MS = 3000, 10000, 60000, 86400000, 1000
local MAX_TTL_MS, FOREVER = 30 * 86400000, 1e15

local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000

-- A request whose answer was lost comes again.
local repeated = tonumber(redis.call('GET', sequence_key) or 0) >= sequence
if not repeated then
  redis.call('SET', sequence_key, sequence, 'PX', RETRY_MS)
end

-- Its name tells the nodes when Redis has lost its data. Its version numbers the changes to marks.
redis.call('HSETNX', epoch_key, 'name', node .. time[1] .. time[2])
local epoch = redis.call('HGET', epoch_key, 'name')
if epoch ~= ARGV[3] then
  cursor = 0
end

redis.call('ZADD', nodes, now, node)
redis.call('ZREMRANGEBYSCORE', nodes, '-inf', now - NODE_MS)

-- A bucket is its debt at a time. A window is a bucket that is paid off only at its edges.
local debts = {}
for i = 7, #KEYS do
  local amount, rate, period, most, window = struct.unpack('<ddddd', ARGV[6], (i - 7) * 40 + 1)
  local debt, stored = 0, redis.call('GET', KEYS[i])
  if stored then
    local old, at = struct.unpack('<dd', stored)
    local periods = (now - at) / period
    if window > 0 then
      periods = math.floor(now / period) - math.floor(at / period)
    end
    debt = math.max(0, old - math.max(0, periods) * rate)
  end
  if not repeated then
    debt = math.min(most, debt + amount)
    local ttl = math.min(MAX_TTL_MS, (debt / math.max(rate, 1e-9) + window) * period)
    redis.call('SET', KEYS[i], struct.pack('<dd', debt, now), 'PX', math.floor(ttl) + 1)
  end
  debts[i - 6] = struct.pack('<d', debt)
end

-- A mark's time is how long it has left, 0 if it is lifted, or negative if the node only repeats
-- what it had when it joined. A lifted one is remembered, so that no such node brings it back.
for i = 7, repeated and 0 or #ARGV, 2 do
  local mark, left = ARGV[i], tonumber(ARGV[i + 1])
  local stored = redis.call('HGET', marks, mark)
  local old = stored and struct.unpack('<d', stored) or 0
  local ends = left == 0 and 0 or math.min(FOREVER, now + math.abs(left))
  if (left >= 0 or not stored) and math.abs(ends - old) > SAME_MS then
    redis.call('HSET', marks, mark, struct.pack('<d', ends) .. node)
    redis.call('ZADD', log, redis.call('HINCRBY', epoch_key, 'version', 1), mark)
    redis.call('ZADD', expiries, ends > 0 and ends or math.min(old, now + LIFTED_MS), mark)
  end
end
for _, mark in ipairs(redis.call('ZRANGEBYSCORE', expiries, '-inf', now, 'LIMIT', 0, 200)) do
  redis.call('HDEL', marks, mark)
  redis.call('ZREM', log, mark)
  redis.call('ZREM', expiries, mark)
end

local news = {}
local changed = redis.call('ZRANGEBYSCORE', log, '(' .. cursor, '+inf', 'WITHSCORES',
                           'LIMIT', 0, ARGV[5])
for i = 1, #changed, 2 do
  local stored = redis.call('HGET', marks, changed[i])
  cursor = changed[i + 1]
  if stored and string.sub(stored, 9) ~= node then
    news[#news + 1] = changed[i]
    news[#news + 1] = math.max(0, math.ceil(struct.unpack('<d', stored) - now))
  end
end

for i = 1, 5 do
  redis.call('PEXPIRE', KEYS[i], SHARED_MS)
end
return { epoch, tonumber(cursor), #changed / 2, redis.call('ZCARD', nodes), math.floor(now * 1000),
         table.concat(debts), news }
