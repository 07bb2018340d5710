-- Applies ops to rows as ledger.Op.Apply does. KEYS[i] is the row of the i-th
-- op in ARGV[1]. wire.go describes the formats.
--
-- Lua's numbers are doubles, and a register holds nanoseconds since 1970. So
-- counts are stored as two halves, and computed on less the op's floor.

local OP, CELL, HEAD = '<ddddddI4I4d', '<dI4I4', '<c2d'
local MAGIC, HEAD_SIZE, CELL_SIZE = 'L1', 10, 16
local HALF, MAX_COUNT = 2 ^ 32, 2 ^ 51
local REFUSED, FOREIGN = -1, -2
local SLACK = 1000 -- ms added to a TTL, so that most writes can leave it alone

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

-- Returns the cells after an op, and the extra that it granted, or REFUSED.
local function apply(cells, cell, from, keep, want, extra, room, floor_hi, floor_lo)
  local first, before, after = 1, 0, 1
  local count, used = 0, 0
  for at = 1, #cells, CELL_SIZE do
    local n, hi, lo = unpack_at(CELL, cells, at)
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
  if spare < 0 then return sub(cells, first), REFUSED end
  if extra > spare then extra = spare end
  if want == 0 and extra == 0 and count > 0 then return sub(cells, first), 0 end

  count = count + want + extra
  local changed = ''
  if floor_hi > 0 or floor_lo > 0 then
    local lo = (floor_lo + count) % HALF
    changed = pack(CELL, cell, floor_hi + (floor_lo + count - lo) / HALF, lo)
  elseif count > 0 then
    if count > MAX_COUNT then count = MAX_COUNT end
    local lo = count % HALF
    changed = pack(CELL, cell, (count - lo) / HALF, lo)
  end
  if #cells == 0 then return changed, extra end
  if after < first then after = first end
  return sub(cells, first, before) .. changed .. sub(cells, after), extra
end

-- Each row is written once, after the last of its ops. Until then it is kept
-- under the index of its first op.
local index, rows, had, needs = {}, {}, {}, {}
local replies, ops, at = {}, ARGV[1], 1

for i = 1, #KEYS do
  local key = KEYS[i]
  local r = index[key]
  if not r then
    r, index[key] = i, i
    local value = stored[i]
    if not value then
      rows[i], had[i] = '', 0
    elseif #value % CELL_SIZE == HEAD_SIZE and sub(value, 1, 2) == MAGIC then
      rows[i], had[i] = sub(value, HEAD_SIZE + 1), unpack_at('<d', value, 3)
    end
  end

  local cell, from, keep, want, extra, room, floor_hi, floor_lo, ttl
  cell, from, keep, want, extra, room, floor_hi, floor_lo, ttl, at = unpack_at(OP, ops, at)
  local cells, result = rows[r], 0
  if not cells then
    cells, result = '', FOREIGN
  elseif want ~= 0 or floor_hi > 0 or floor_lo > 0 then
    cells, result = apply(cells, cell, from, keep, want, extra, room, floor_hi, floor_lo)
    rows[r] = cells
    if ttl > (needs[r] or -1) then needs[r] = ttl end
  end
  replies[i] = pack('<dI4c0', result, #cells, cells)
end

for r, ttl in pairs(needs) do
  local key, cells = KEYS[r], rows[r]
  if cells == '' then
    if stored[r] then call('DEL', key) end
  elseif had[r] >= now + ttl then
    call('SET', key, pack(HEAD, MAGIC, had[r]) .. cells, 'KEEPTTL')
  else
    call('PSETEX', key, ttl + SLACK, pack(HEAD, MAGIC, now + ttl + SLACK) .. cells)
  end
end

return pack('<d', time[1] * 1000000 + time[2]) .. table.concat(replies)
