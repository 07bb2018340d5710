-- Applies ops to rows as ledger.Op.Apply does. KEYS[i] is the row of the i-th
-- op in ARGV[1]. wire.go describes the formats.
--
-- Lua's numbers are doubles, and a register holds nanoseconds since 1970. So
-- counts are stored as two halves, and computed on less the op's floor.
-- Lua hashes every string that it makes, so an op makes as few as it can.

local OP, CELL, RESULT = '<ddddddI4I4I4', '<dI4I4', '<dI4'
local MAGIC, HEAD_SIZE, CELL_SIZE = 'L1', 10, 16
local HALF, MAX_COUNT = 2 ^ 32, 2 ^ 51
local REFUSED, FOREIGN = -1, -2
local SLACK = 1 -- second added to a TTL, so that most writes can leave it alone

local pack, unpack_at, sub, call = struct.pack, struct.unpack, string.sub, redis.call

local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local stored = call('MGET', unpack(KEYS))

-- MGET takes a key of another type for a missing one. Give it a value that is no row.
local missing = {}
for i = 1, #KEYS do
  if not stored[i] then missing[#missing + 1] = KEYS[i] end
end
if #missing > 0 and call('EXISTS', unpack(missing)) > 0 then
  for i = 1, #KEYS do
    stored[i] = stored[i] or call('EXISTS', KEYS[i]) > 0 and ''
  end
end

local function span(row, first, last)
  return first <= last and sub(row, first, last) or ''
end

-- Returns the row after an op, and the extra that it granted, or REFUSED.
local function apply(row, expires, cell, from, keep, want, extra, room, floor_hi, floor_lo)
  local first, before, after = HEAD_SIZE + 1, 0, 0
  local count, used = 0, 0
  for at = first, #row, CELL_SIZE do
    local n, hi, lo = unpack_at(CELL, row, at)
    local above_floor = (hi - floor_hi) * HALF + (lo - floor_lo)
    if n < keep then
      first = at + CELL_SIZE
    elseif above_floor > 0 then
      if n >= from then used = used + above_floor end
      if n == cell then count = above_floor end
    end
    if n < cell then before = at + CELL_SIZE - 1 end
    if n <= cell then after = at + CELL_SIZE end
  end

  local spare = room - used - want
  if extra > spare then extra = spare end
  if spare < 0 or want == 0 and extra == 0 and count > 0 then
    return pack('<c2dc0', MAGIC, expires, span(row, first, #row)), spare < 0 and REFUSED or 0
  end

  local older, newer = span(row, first, before), span(row, after > first and after or first, #row)
  count = count + want + extra
  if floor_hi == 0 and floor_lo == 0 then
    if count <= 0 then return pack('<c2dc0c0', MAGIC, expires, older, newer), extra end
    if count > MAX_COUNT then count = MAX_COUNT end
  end
  count = floor_lo + count
  local lo = count % HALF
  return pack('<c2dc0dI4I4c0', MAGIC, expires, older, cell, floor_hi + (count - lo) / HALF, lo, newer), extra
end

-- Each row is written once, after the last of its ops. Until then it is kept
-- under the index of its first, with its new TTL or, for no change, zero.
local index, ttls, rows = {}, {}, {unpack(stored)}
local replies, ops, at = {}, ARGV[1], 1

for i = 1, #KEYS do
  local key = KEYS[i]
  local r = index[key] or i
  index[key] = r

  local cell, from, keep, want, extra, room, floor_hi, floor_lo, ttl
  cell, from, keep, want, extra, room, floor_hi, floor_lo, ttl, at = unpack_at(OP, ops, at)
  local row, result, magic, expires = rows[r], 0, MAGIC, 0
  if row and #row % CELL_SIZE == HEAD_SIZE then
    magic, expires = unpack_at('<c2d', row)
  elseif row then
    magic = nil
  end

  if magic ~= MAGIC then
    row, result = '', FOREIGN
  elseif want ~= 0 or floor_hi > 0 or floor_lo > 0 then
    if expires < now + ttl * 1000 then
      expires, ttls[r] = now + (ttl + SLACK) * 1000, ttl + SLACK
    else
      ttls[r] = ttls[r] or 0
    end
    row, result = apply(row or '', expires, cell, from, keep, want, extra, room, floor_hi, floor_lo)
    rows[r] = row
  end
  row = row or ''
  replies[2 * i - 1], replies[2 * i] = pack(RESULT, result, #row), row
end

local spelt = {} -- TTLs as text, which Redis is slow to make of a number
for r, ttl in pairs(ttls) do
  local key, row = KEYS[r], rows[r]
  if #row == HEAD_SIZE then
    if stored[r] then call('DEL', key) end
  elseif ttl == 0 then
    call('SET', key, row, 'KEEPTTL')
  else
    spelt[ttl] = spelt[ttl] or tostring(ttl)
    call('SETEX', key, spelt[ttl], row)
  end
end

return {time[1] * 1000000 + time[2], table.concat(replies)}
