-- Carries out one batch, as ledger.Store describes. wire.go has the formats.
--
--   ARGV[1]  the ops, of which the first is the guard's
--   ARGV[2]  the cells that the guard has seen confirmed
--   KEYS[i]  the row of the i-th op, after an anchor if there is a proxy
--
-- Lua's numbers are doubles, and a register holds nanoseconds since 1970. So a
-- count is stored as two halves, and all arithmetic is on how far it lies above
-- the op's RaiseTo. Lua hashes every string that it makes, so we make few.

local OP, OP_SIZE = '<ddddddI4I4I4B', 61
local CELL, CELL_SIZE = '<dI4I4', 16
local HEAD, HEAD_SIZE, MAGIC = '<c2d', 10, 'L1'
local RESULT = '<dI4'
local HALF, MAX_COUNT = 2 ^ 32, 2 ^ 51
local READS, ON_COUNT = 0, 1
local REFUSED, FOREIGN = -1, -2
local TTL_SLACK = 1 -- second added to a TTL, so that most writes can leave it alone

local keys, ops = KEYS, ARGV[1]
local pack, unpack_at, sub, call = struct.pack, struct.unpack, string.sub, redis.call

if #keys > #ops / OP_SIZE then table.remove(keys, 1) end -- the anchor has done its job

local time = call('TIME')
local now_micros = time[1] * 1000000 + time[2]
local now = math.floor(now_micros / 1000)

-- Returns the value of each key, or false where there is none.
local function load_rows()
  local values = call('MGET', unpack(keys))
  local missing, count = {}, 0
  for i = 1, #keys do
    if not values[i] then
      count = count + 1
      missing[count] = keys[i]
    end
  end
  -- MGET takes a key of another type for a missing one. Give it a value that is no row.
  if count > 0 and call('EXISTS', unpack(missing)) > 0 then
    for i = 1, #keys do
      if not values[i] and call('EXISTS', keys[i]) > 0 then values[i] = '' end
    end
  end
  return values
end

-- Returns when a row expires, 0 if there is none, or nil for foreign data.
local function expiry_of(row)
  if not row then return 0 end
  if #row % CELL_SIZE ~= HEAD_SIZE then return nil end
  local magic, expires = unpack_at(HEAD, row)
  if magic ~= MAGIC then return nil end
  return expires
end

-- This is ledger.Guard.Holds. The confirmed cells always include the lane's.
local function guard_holds(row, lane, confirmed)
  local found_hi, found_lo = {}, {}
  for at = HEAD_SIZE + 1, #row, CELL_SIZE do
    local n, hi, lo = unpack_at(CELL, row, at)
    found_hi[n], found_lo[n] = hi, lo
  end
  for at = 1, #confirmed, CELL_SIZE do
    local n, hi, lo = unpack_at(CELL, confirmed, at)
    local ahead = ((found_hi[n] or 0) - hi) * HALF + ((found_lo[n] or 0) - lo)
    if ahead < 0 or (ahead > 0 and n == lane) then return false end
  end
  return true
end

local function span(row, first, last)
  return first <= last and sub(row, first, last) or ''
end

-- This is ledger.Op.Apply. It returns the row afterwards, the lease or a code, and
-- the row's new TTL. That is 0 to keep the old one, and nil if there is nothing to write.
local function apply(op, row)
  local expires = expiry_of(row)
  if not expires then return '', FOREIGN end
  row = row or ''

  local cell, from, keep, delta, lease_up_to, limit, raise_hi, raise_lo, ttl, mode = unpack_at(OP, op)
  if mode == READS then return row, 0 end

  local new_ttl = 0
  if expires < now + ttl * 1000 then
    new_ttl = ttl + TTL_SLACK
    expires = now + new_ttl * 1000
  end

  -- Offsets into the row: of the first cell to keep, and around the op's cell.
  local first_kept, older_end, newer_start = HEAD_SIZE + 1, 0, 0
  local count, used = 0, 0
  for at = first_kept, #row, CELL_SIZE do
    local n, hi, lo = unpack_at(CELL, row, at)
    local above = (hi - raise_hi) * HALF + (lo - raise_lo)
    if n < keep then
      first_kept = at + CELL_SIZE
    elseif above > 0 then
      if n >= from then used = used + above end
      if n == cell then count = above end
    end
    if n < cell then older_end = at + CELL_SIZE - 1 end
    if n <= cell then newer_start = at + CELL_SIZE end
  end

  local room = limit - used - delta
  local leased = lease_up_to < room and lease_up_to or room
  local unchanged = delta == 0 and leased == 0 and count > 0
  if room < 0 or unchanged then
    return pack('<c2dc0', MAGIC, expires, span(row, first_kept, #row)), room < 0 and REFUSED or 0, new_ttl
  end

  count = count + delta + leased
  if mode == ON_COUNT and count > MAX_COUNT then count = MAX_COUNT end
  local lo = (raise_lo + count) % HALF
  local hi = raise_hi + (raise_lo + count - lo) / HALF

  local older = span(row, first_kept, older_end)
  local newer = span(row, newer_start > first_kept and newer_start or first_kept, #row)
  if hi < 0 or (hi == 0 and lo == 0) then
    return pack('<c2dc0c0', MAGIC, expires, older, newer), leased, new_ttl
  end
  return pack('<c2dc0dI4I4c0', MAGIC, expires, older, cell, hi, lo, newer), leased, new_ttl
end

local stored = load_rows()

if not expiry_of(stored[1]) then
  return pack('<d', now_micros) .. pack(RESULT, FOREIGN, 0)
end
local guard_row = stored[1] or ''
local lane = unpack_at('<d', ops)
if not guard_holds(guard_row, lane, ARGV[2]) then
  return pack('<d', now_micros) .. pack(RESULT, REFUSED, #guard_row) .. guard_row
end

-- Each row is written once, after the last of its ops. Until then it is kept
-- under the index of its first op, with its new TTL.
local first_op, rows, ttls = {}, {unpack(stored)}, {}
local answer = {pack('<d', now_micros)}
-- The new keys of one rule all bring the same op, so that is carried out only once.
local on_new_key = {}
local head, last_result, last_size

for i = 1, #keys do
  local r = first_op[keys[i]] or i
  first_op[keys[i]] = r

  local op = sub(ops, (i - 1) * OP_SIZE + 1, i * OP_SIZE)
  local row, result, ttl
  if rows[r] then
    row, result, ttl = apply(op, rows[r])
  else
    local outcome = on_new_key[op] or {apply(op, false)}
    on_new_key[op] = outcome
    row, result, ttl = outcome[1], outcome[2], outcome[3]
  end
  if ttl then
    rows[r] = row
    if ttl > 0 or not ttls[r] then ttls[r] = ttl end
  end

  -- Most results begin as the one before did.
  if result ~= last_result or #row ~= last_size then
    last_result, last_size = result, #row
    head = pack(RESULT, result, last_size)
  end
  answer[2 * i], answer[2 * i + 1] = head, row
end
-- The guard is told what it found.
answer[2], answer[3] = pack(RESULT, 0, #guard_row), guard_row

-- A full Redis refuses a script only at its first write, and never for a DEL.
-- The guard's row is first, so a full Redis refuses every batch, and whole.
local ttl_text = {} -- Redis is slow to turn a number into text
for r = 1, #keys do
  local ttl, row = ttls[r], rows[r]
  if ttl and #row == HEAD_SIZE then
    if stored[r] then call('DEL', keys[r]) end
  elseif ttl == 0 then
    if row ~= stored[r] then call('SET', keys[r], row, 'KEEPTTL') end
  elseif ttl then
    ttl_text[ttl] = ttl_text[ttl] or tostring(ttl)
    call('SETEX', keys[r], ttl_text[ttl], row)
  end
end

return table.concat(answer)
