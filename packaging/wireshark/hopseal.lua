-- A Wireshark dissector for hopseal/1 and hopseal-pool/1, as docs/internals/protocol.md has them.
--
-- It verifies nothing: no certificate, signature, digest, tag or permission. It shows what the
-- parties sent, and a forgery looks like the truth.
--
--     tshark -X lua_script:hopseal.lua -o tls.keylog_file:KEYS -r CAPTURE -O hopseal
--
-- Wireshark has Lua 5.2 up to its release 4.2, and 5.3 or 5.4 after that. So this file uses no
-- bitwise operator and no bit32, and keeps every number that it hands over an integer.

-- luacheck: std min, max line length 100
-- luacheck: read globals ByteArray Dissector DissectorTable Field Proto ProtoExpert ProtoField
-- luacheck: read globals UInt64 base expert frametype register_postdissector

local hopseal = Proto("hopseal", "Hopseal (as sent: nothing is verified)")

---- The protocol's numbers ----

local KIB = 1024
local HELLO_EXTENSION = 0xff48
local RESET_BASE = 0x48530000
local LOG_MAX, PAYLOAD_MAX, ENTRIES_MAX = 128 * KIB, 64 * KIB, 17 -- an end, and 16 between

local ATTESTATIONS, CONFIRM, NOTICE, INTRODUCTION, HELLO = 1, 2, 3, 4, 5
local MESSAGES = { "attestations", "confirm", "notice", "introduction", "hello" }
local MESSAGE_MAX = { 128 * KIB, 256 * KIB, KIB, 256 * KIB, 512 }

local MIDDLEBOX, GATEWAY = 2, 3
local ROLES = { [0] = "client", "server", "middlebox", "gateway" }

local HEAD, DATA, TRAILERS, RECEIPT = 1, 2, 3, 4
local RECORDS = { "HEAD", "DATA", "TRAILERS", "RECEIPT" }

local SOURCE, PASS, WRITE = 1, 2, 4
local ENTRIES = { "SOURCE", "PASS", "WITNESS", "WRITE" }

local DELETE = 1
local STEPS = { "delete", "insert" }
local PARTS = { "header", "trailer", "body" }
local ACTIONS = { "add", "change", "remove" }

local EXTENSIONS = {
    [0x0010] = "staple", [0x0011] = "stock server's staple", [0x0020] = "abilities",
    [0x0021] = "shared", [0x8010] = "endorsements", [0x8011] = "seals",
}

local FRAMES = {
    [0] = "DATA", "HEADERS", "PRIORITY", "RST_STREAM", "SETTINGS", "PUSH_PROMISE", "PING", "GOAWAY",
    "WINDOW_UPDATE", "CONTINUATION",
}

local CHECKS = {
    [1] = "internal", [4] = "resolve", [5] = "connect", [6] = "timeout", [7] = "tls", [8] = "route",
    [9] = "connection", [10] = "protocol", [11] = "truncated", [12] = "limit", [13] = "filter",
    [32] = "origin-certificate", [33] = "client-certificate", [34] = "middlebox-certificate",
    [35] = "hello", [36] = "attestation", [37] = "confirm", [38] = "path", [39] = "verdict",
    [40] = "segment-policy", [41] = "segment-report", [42] = "distinct-suites",
    [43] = "record-format", [44] = "record-tag", [45] = "record-digest", [46] = "record-source",
    [47] = "record-order", [48] = "permission", [49] = "read-only", [50] = "witness",
    [51] = "layers",
}

-- Lua cannot reach the names that Wireshark's TLS has. Any other value shows as its number.
local VERSIONS = { [0x0303] = "TLS 1.2", [0x0304] = "TLS 1.3" }
local SUITES = {
    [0x1301] = "TLS_AES_128_GCM_SHA256",
    [0x1302] = "TLS_AES_256_GCM_SHA384",
    [0x1303] = "TLS_CHACHA20_POLY1305_SHA256",
    [0xc02b] = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    [0xc02c] = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    [0xc02f] = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    [0xc030] = "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    [0xcca8] = "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
    [0xcca9] = "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
}
local GROUPS = {
    [0] = "none", [23] = "P-256", [24] = "P-384", [25] = "P-521", [29] = "X25519", [30] = "X448",
    [0x11ec] = "X25519MLKEM768",
}

---- Fields and expert info ----

-- By filter name, without "hopseal.".
local fields = {}

local function define(kind, name, ...)
    fields[name] = ProtoField[kind]("hopseal." .. name, ...)
end

local function define_flag(name, label, mask)
    define("bool", name, label, 8, nil, mask)
end

define("none", "hello", "Hello")
define("uint8", "hello.version", "Version")
define("string", "hello.origin", "Origin")
define("bytes", "hello.nonce", "Nonce")
define("bytes", "hello.share", "Share")
define_flag("hello.witness", "Witness", 0x01)
define_flag("hello.read_only", "Read-only", 0x02)
define("uint8", "hello.hops", "Middleboxes passed")
define("uint16", "hello.suite", "Suite on the trail", base.HEX, SUITES)

define("uint8", "message.type", "Message", base.DEC, MESSAGES)
define("uint24", "message.length", "Length")
define("none", "attestation", "Attestation")
define("none", "confirm", "Confirm")
define("bytes", "confirm.mac", "MAC")
define("none", "introduction", "Introduction")
define("uint8", "party.role", "Role", base.DEC, ROLES)
define("string", "party.name", "Name")
define("bytes", "party.share", "Share")
define_flag("party.witness", "Witness", 0x01)
define("bytes", "party.signature", "Signature")

define("none", "certificate", "Certificate")
define("string", "grant.service", "Service")
define("string", "grant.url", "URL")
define("string", "grant.origin", "For the origin")
define("string", "grant.permission", "Permission")

define("none", "segment", "Segment")
define("uint16", "segment.version", "Version", base.HEX, VERSIONS)
define("uint16", "segment.suite", "Suite", base.HEX, SUITES)
define("uint16", "segment.group", "Group", base.DEC, GROUPS)
define("bytes", "segment.binding", "Binding")
define("none", "hearsay", "Hearsay about the stock peer")
define("string", "hearsay.name", "Name")

define("uint16", "extension.type", "Extension", base.HEX, EXTENSIONS)
define("bytes", "extension.data", "Data")
define_flag("abilities.current", "Keeps the current rules", 0x01)
define_flag("abilities.introduction", "Asks for an introduction", 0x02)
define_flag("abilities.pools", "Takes pooled connections", 0x04)
define_flag("abilities.seals", "Accepts the seals", 0x08)
define_flag("shared.client_side", "The segment on its client's side is pooled", 0x01)
define_flag("shared.server_side", "The segment on its server's side is pooled", 0x02)
define("none", "endorsement", "Endorsement")
define("bytes", "endorsement.key", "SHA-256 of the key")
define("string", "endorsement.name", "Name")
define("uint64", "endorsement.until", "Until")
define("string", "endorsement.permission", "Permission")
define("string", "sealed", "Sealed part")

define("uint8", "notice.check", "Check", base.DEC, CHECKS)
define("uint8", "notice.suspect", "Suspect's position")
define("string", "notice.reporter", "Reporter")
define("string", "notice.text", "Text")
define("uint16", "reset.check", "Reset by the check", base.DEC, CHECKS)
define("none", "draining", "The sender is draining")

define("uint32", "channel", "Channel on the pooled connection's stream")
define("uint8", "frame.type", "HTTP/2 frame", base.DEC, FRAMES)
define("uint32", "frame.stream", "Stream")

define("uint64", "exchange", "Exchange")
define("string", "direction", "Direction")
define("none", "record", "Record")
define("uint8", "record.type", "Type", base.DEC, RECORDS)
define_flag("record.end", "END", 0x01)
define("uint24", "record.log_length", "Log length")
define("uint24", "record.payload_length", "Payload length")
define("string", "field", "Field")
define("string", "field.name", "Name")
define("string", "field.value", "Value")
define("bytes", "data", "Data")

define("none", "log", "Modification log")
define("uint8", "entry.type", "Entry", base.DEC, ENTRIES)
define("string", "entry.owner", "Owner")
define("uint8", "entry.position", "Owner's position")
define("bytes", "entry.digest", "Digest")
define("bytes", "entry.input", "Digest of the input")
define("bytes", "entry.output", "Digest of the output")
define("bytes", "entry.tag", "Tag")
define("uint8", "undo.step", "Undo", base.DEC, STEPS)
define("uint16", "undo.position", "Position")
define("string", "undo.name", "Name")
define("bytes", "undo.value_hash", "SHA-256 of the value")

define("string", "change", "Change")
for key, label in pairs({ by = "By", direction = "In", part = "Part", field = "Field",
    action = "Action", evidence = "Stated in" }) do
    define("string", "change." .. key, label)
end
define("bytes", "answer.digest", "Digest of the request's head")
define_flag("answer.forwarded", "The request was passed on", 0x01)
define_flag("declaration.own", "The gateway made this response", 0x01)
define_flag("declaration.incomplete", "Not all changes are listed", 0x02)
define_flag("declaration.forwarded", "The request may have reached the server", 0x04)

define("bytes", "fragment", "Fragment")
define("framenum", "reassembled_in", "Reassembled in", base.NONE, frametype.NONE)
define("bytes", "unread", "Bytes that no party reads")

hopseal.fields = fields

local MALFORMED = ProtoExpert.new("hopseal.malformed", "Malformed",
    expert.group.MALFORMED, expert.severity.ERROR)
local TRUNCATED = ProtoExpert.new("hopseal.truncated", "Cut short",
    expert.group.REASSEMBLE, expert.severity.WARN)
local REFUSAL = ProtoExpert.new("hopseal.refusal", "A party gave up",
    expert.group.RESPONSE_CODE, expert.severity.WARN)
hopseal.experts = { MALFORMED, TRUNCATED, REFUSAL }

local function add_generated(tree, name, value)
    return tree:add(fields[name], value):set_generated()
end

local function has_bit(number, mask)
    return number % (2 * mask) >= mask
end

-- A peer's text stays text, in a column or on a terminal.
local function printable(text)
    return (text:gsub("[^ -~]", function(byte) return ("\\x%02x"):format(byte:byte()) end))
end

local function number_in(bytes, first, last)
    local number = 0
    for at = first, last do
        number = number * 256 + bytes:byte(at)
    end
    return number
end

---- The checked reader ----

local function malformed(format, ...)
    error({ problem = format:format(...) })
end

-- Runs `dissect(tree, ...)`. Where that meets malformed input, `tree` gets expert info instead.
local function guarded(dissect, tree, ...)
    local ok, result = pcall(dissect, tree, ...)
    if ok then
        return result
    elseif type(result) ~= "table" then
        error(result, 0)
    end
    tree:add_proto_expert_info(MALFORMED, "Malformed: " .. result.problem)
end

-- Reads `bytes`, which are those of `tvb`, from the offset `at` up to `stop`.
local Reader = {}
Reader.__index = Reader

local function reader_of(tvb)
    return setmetatable({ tvb = tvb, bytes = tvb:raw(), at = 0, stop = tvb:len() }, Reader)
end

local function reader_of_new(bytes, title)
    return reader_of(ByteArray.new(bytes, true):tvb(title))
end

function Reader:left()
    return self.stop - self.at
end

function Reader:range()
    return self.tvb(self.at, self:left())
end

function Reader:raw()
    return self.bytes:sub(self.at + 1, self.stop)
end

function Reader:part(at, size)
    return setmetatable({ tvb = self.tvb, bytes = self.bytes, at = at, stop = at + size }, Reader)
end

-- A reader of the next `size` bytes.
function Reader:take(size, what)
    if size > self:left() then
        malformed("%s needs %d bytes, and has %d", what, size, self:left())
    end
    self.at = self.at + size
    return self:part(self.at - size, size)
end

function Reader:number(width, what)
    return number_in(self.bytes, self:take(width, what).at + 1, self.at)
end

-- A reader of what follows a length of `width` bytes.
function Reader:block(width, what)
    return self:take(self:number(width, "the length of " .. what), what)
end

function Reader:finish(what)
    if self:left() > 0 then
        malformed("bytes are left over after %s: %d", what, self:left())
    end
end

-- Each of these adds a field to the tree, and returns its item.

function Reader:add(tree, name, size)
    return tree:add(fields[name], self:take(size or self:left(), name):range())
end

-- Returns the number first. With `known`, any other number is malformed.
function Reader:add_number(tree, name, width, known)
    local item = self:add(tree, name, width)
    local number = number_in(self.bytes, self.at - width + 1, self.at)
    if known and not known[number] then
        malformed("%s %d is unknown", name, number)
    end
    return number, item
end

-- Returns the text first.
function Reader:add_text(tree, name)
    local text = printable(self:raw())
    return text, tree:add(fields[name], self:range(), text)
end

-- A heading for what is read next. Reader:close() sets its length, once that is known.
function Reader:open(tree, name)
    return tree:add(fields[name], self:range()), self.at
end

function Reader:close(item, from)
    item:set_len(self.at - from)
end

local function add_flags(tree, r, ...)
    local byte = r:take(1, "flags"):range()
    for _, name in ipairs({ ... }) do
        tree:add(fields[name], byte)
    end
    return byte:uint()
end

-- Wireshark marks what its own dissectors find malformed, and then raises a Lua error too.
local function hand_over(dissector, r, pinfo, tree)
    if dissector and r:left() > 0 then
        pcall(dissector.call, dissector, r:range():tvb(), pinfo, tree)
    end
end

---- Certificates ----

local COMMON_NAME, ALTERNATIVE_NAMES = "\85\4\3", "\85\29\17"
local GRANT =
    ByteArray.new("2a864886f71401be40937afb36914783df5d818d5482a74487faa30b87cda06e01"):raw()
local DER_VERSION, DER_EXTENSIONS, DER_DNS_NAME = 0xa0, 0xa3, 0x82

-- Readers of the values in a constructed one, each with its `tag`.
local function der_items(outer)
    local r, items = outer:part(outer.at, outer:left()), {}
    while r:left() > 0 do
        local tag, size = r:number(1, "a DER tag"), r:number(1, "a DER length")
        if size > 0x83 then
            malformed("a DER length is too long")
        end
        local item = r:take(size > 0x80 and r:number(size - 0x80, "a DER length") or size,
            "a DER value")
        item.tag = tag
        items[#items + 1] = item
    end
    return items
end

-- The value that `...` leads to, by its index at each depth.
local function der_at(r, ...)
    for _, index in ipairs({ ... }) do
        r = der_items(r)[index] or malformed("a certificate lacks a part")
    end
    return r
end

local function dissect_grant(tree, grant)
    der_at(grant, 2):add_text(tree, "grant.service")
    der_at(grant, 3):add_text(tree, "grant.url")
    for index, name in ipairs({ "grant.origin", "grant.permission" }) do
        for _, item in ipairs(der_items(der_at(grant, 3 + index))) do
            item:add_text(tree, name)
        end
    end
end

local function first_dns_name(names)
    for _, name in ipairs(der_items(names)) do
        if name.tag == DER_DNS_NAME then
            return name
        end
    end
end

-- Shows the grant. Returns a reader of the first DNS name, or else of the common name.
local function dissect_leaf(tree, r)
    local signed, name = der_at(r, 1, 1), nil
    local subject = der_at(signed, der_at(signed, 1).tag == DER_VERSION and 6 or 5)
    for _, part in ipairs(der_items(subject)) do
        if der_at(part, 1, 1):raw() == COMMON_NAME then
            name = der_at(part, 1, 2)
        end
    end
    local last = table.remove(der_items(signed))
    for _, extension in ipairs(last.tag == DER_EXTENSIONS and der_items(der_at(last, 1)) or {}) do
        local id, value = der_at(extension, 1):raw(), table.remove(der_items(extension))
        if id == ALTERNATIVE_NAMES then
            name = first_dns_name(der_at(value, 1)) or name
        elseif id == GRANT then
            dissect_grant(tree, der_at(value, 1))
        end
    end
    return name
end

local function media_dissector(media_type)
    return DissectorTable.get("media_type"):get_dissector(media_type)
end

-- Returns the leaf's name, if it has one.
local function dissect_chain(tree, r, pinfo, name_field)
    local leaf = r:left() > 0 and r:part(r.at, r:left()):block(2, "a certificate")
    local name = leaf and guarded(dissect_leaf, tree, leaf)
    name = name and name:add_text(tree, name_field)
    while r:left() > 0 do
        local certificate = r:block(2, "a certificate")
        hand_over(media_dissector("application/pkix-cert"), certificate, pinfo,
            certificate:open(tree, "certificate"))
    end
    return name or nil
end

---- The handshake ----

-- `view` is where a dissection stands: `pinfo`, the `channel`, and a `summary` for the Info column.
local function summarise(view, text)
    view.summary[#view.summary + 1] = text
end

local function add_to_summary(view, detail)
    view.summary[#view.summary] = view.summary[#view.summary] .. " " .. detail
end

local function dissect_hello(tree, r, view)
    tree = r:open(tree, "hello")
    r:add_number(tree, "hello.version", 1, { true })
    summarise(view, "hello for " .. r:block(1, "the origin"):add_text(tree, "hello.origin"))
    r:add(tree, "hello.nonce", 32)
    r:add(tree, "hello.share", 32)
    add_flags(tree, r, "hello.witness", "hello.read_only")
    for _ = 1, r:add_number(tree, "hello.hops", 1) do
        r:add(tree, "hello.suite", 2)
    end
    r:finish("the trail")
end

local function dissect_parameters(tree, r)
    r:add(tree, "segment.version", 2)
    r:add(tree, "segment.suite", 2)
    r:add(tree, "segment.group", 2)
end

local function dissect_report(tree, r, side)
    local item, from = r:open(tree, "segment")
    item:append_text(" on its " .. side .. " side")
    dissect_parameters(item, r)
    r:add(item, "segment.binding", 32)
    r:close(item, from)
end

local function dissect_hearsay(tree, r, view)
    local item, from = r:open(tree, "hearsay")
    dissect_parameters(item, r)
    dissect_chain(item, r:block(2, "a chain"), view.pinfo, "hearsay.name")
    r:close(item, from)
end

local function dissect_endorsement(tree, r)
    local item, from = r:open(tree, "endorsement")
    r:add(item, "endorsement.key", 32)
    item:append_text(" of " .. r:block(1, "a name"):add_text(item, "endorsement.name"))
    local expiry = r:add(item, "endorsement.until", 8)
    if number_in(r.bytes, r.at - 7, r.at - 4) == 0 then
        expiry:append_text(os.date("! (%Y-%m-%d %H:%M:%S UTC)", number_in(r.bytes, r.at - 3, r.at)))
    end
    local permissions = r:block(2, "permissions")
    while permissions:left() > 0 do
        permissions:block(1, "a permission"):add_text(item, "endorsement.permission")
    end
    r:close(item, from)
end

local function dissect_extension(tree, r, kind, view)
    if kind == "abilities" then
        add_flags(tree, r, "abilities.current", "abilities.introduction", "abilities.pools",
            "abilities.seals")
    elseif kind == "shared" then
        add_flags(tree, r, "shared.client_side", "shared.server_side")
    elseif kind == "endorsements" then
        while r:left() > 0 do
            dissect_endorsement(tree, r)
        end
    elseif kind == "seals" then
        while r:left() > 0 do
            r:block(1, "a sealed part"):add_text(tree, "sealed")
        end
    elseif kind then
        hand_over(media_dissector("application/ocsp-response"), r, view.pinfo, tree)
    else
        r:add(tree, "extension.data")
    end
end

local function dissect_extensions(tree, r, view)
    while r:left() > 0 do
        local number, item = r:add_number(tree, "extension.type", 2)
        local data = r:block(2, "an extension")
        if data:left() > 0 then
            guarded(dissect_extension, item, data, EXTENSIONS[number], view)
        end
    end
end

-- A body and its signature, of an attestation or else of a confirm. Returns the party's name.
local function dissect_party(tree, r, view, attests)
    local body = r:block(3, "a body")
    local role = body:add_number(tree, "party.role", 1, ROLES)
    local name = dissect_chain(tree, body:block(2, "a chain"), view.pinfo, "party.name")
    tree:append_text(" of " .. ROLES[role] .. " " .. (name or "without a name"))
    if attests then
        body:add(tree, "party.share", 32)
        add_flags(tree, body, "party.witness")
    end
    dissect_report(tree, body, attests and "client's" or "server's")
    if role == GATEWAY then
        dissect_hearsay(tree, body, view)
    elseif role == MIDDLEBOX then
        dissect_report(tree, body, "server's")
    end
    dissect_extensions(tree, body:block(2, "extensions"), view)
    body:finish("a body")
    local signature = r:block(2, "a signature")
    if signature:left() > 0 then
        signature:add(tree, "party.signature")
    end
    return name or ROLES[role]
end

-- Returns the names, from the server's side on.
local function dissect_attestations(tree, r, view)
    local names = {}
    while r:left() > 0 do
        local item, from = r:open(tree, "attestation")
        names[#names + 1] = dissect_party(item, r, view, true)
        r:close(item, from)
    end
    return names
end

local function dissect_confirm(tree, r, view)
    local item = r:open(tree, "confirm")
    local middleboxes = dissect_attestations(item, r:block(3, "middleboxes"), view)
    local path = { [0] = dissect_party(item, r, view, false) }
    r:add(item, "confirm.mac", 32)
    r:finish("confirm")
    for position = 1, #middleboxes do
        path[position] = middleboxes[#middleboxes + 1 - position]
    end
    view.channel.confirmed = path
end

-- Confirm names the client and every middlebox, and the attestations name the server.
local function name_at(channel, position)
    local path, attested = channel.confirmed, channel.attested
    return path and attested and (position == #path + 1 and attested[1] or path[position])
end

-- The position of the party that sends this way on this segment, if the handshake has shown it.
local function sender_position(channel, direction)
    local path, attested = channel.confirmed, channel.attested
    return path and attested and #path + (direction == "request" and 1 or 2) - #attested
end

local function dissect_notice(tree, r, view)
    local check = CHECKS[r:add_number(tree, "notice.check", 1)] or "connection"
    local suspects = r:take(4, "suspects"):range()
    for position = 0, 31 do
        if has_bit(suspects:uint(), 2 ^ position) then
            local name = name_at(view.channel, position)
            tree:add(fields["notice.suspect"], suspects, position)
                :append_text(name and " (" .. name .. ")" or "")
        end
    end
    local reporter = r:block(1, "the reporter"):add_text(tree, "notice.reporter")
    local text = r:block(2, "the text"):add_text(tree, "notice.text")
    r:finish("a notice")
    add_to_summary(view, "(" .. check .. ")")
    tree:add_proto_expert_info(REFUSAL, ("%s says: %s: %s"):format(reporter, check, text))
end

-- With `only`, any other type is malformed.
local function dissect_message(tree, r, view, only)
    local kind = r:add_number(tree, "message.type", 1, only and { [only] = true } or MESSAGES)
    local length = r:add_number(tree, "message.length", 3)
    if kind ~= HELLO then
        summarise(view, MESSAGES[kind])
    elseif not only then
        malformed("a hello message may only start a channel of a pooled connection")
    end
    if length > MESSAGE_MAX[kind] then
        malformed("%s may have %d bytes, not %d", MESSAGES[kind], MESSAGE_MAX[kind], length)
    end
    local body = r:take(length, MESSAGES[kind])
    r:finish(MESSAGES[kind])
    if kind == ATTESTATIONS then
        view.channel.attested = dissect_attestations(tree, body, view)
    elseif kind == CONFIRM then
        dissect_confirm(tree, body, view)
    elseif kind == INTRODUCTION then
        local statement = body:block(3, "a statement")
        dissect_party(statement:open(tree, "introduction"), statement, view, false)
        statement:finish("a statement")
        dissect_message(tree, body, view, CONFIRM)
    elseif kind == HELLO then
        dissect_hello(tree, body, view)
    else
        dissect_notice(tree, body, view)
    end
end

---- Records ----

local function add_change(tree, view, evidence, change)
    change.by = change.position and name_at(view.channel, change.position)
    change.evidence = evidence
    local item = add_generated(tree, "change", ("%s: %s %s %s%s"):format(change.by or "not known",
        change.action, change.direction, change.part, change.field and " " .. change.field or ""))
    for _, key in ipairs({ "by", "direction", "part", "field", "action", "evidence" }) do
        if change[key] then
            add_generated(item, "change." .. key, change[key])
        end
    end
end

-- One change of a receipt, an answer or a declaration. Returns it, and its label.
local function read_change(r)
    local label = r:number(1, "a label")
    local part = PARTS[r:number(1, "a part")] or malformed("a change's part is unknown")
    local action = ACTIONS[r:number(1, "an action")] or malformed("a change's action is unknown")
    local name = printable(r:block(1, "a name"):raw())
    return { direction = "request", part = part, action = action, field = name ~= "" and name },
        label
end

local function dissect_receipt(tree, r, view)
    repeat
        local change, label = read_change(r)
        change.position = label
        add_change(tree, view, "receipt", change)
    until r:left() == 0
end

local function dissect_answer(tree, r, view, source)
    r:add(tree, "answer.digest", 32)
    while r:left() > 1 do
        local change, label = read_change(r)
        change.position = source and source - label
        add_change(tree, view, "answer", change)
    end
    if r:left() > 0 then
        add_flags(tree, r, "answer.forwarded")
    end
end

local function dissect_declaration(tree, r, view, source)
    add_flags(tree, r, "declaration.own", "declaration.incomplete", "declaration.forwarded")
    while r:left() > 0 do
        local change, label = read_change(r)
        change.position, change.direction = source, label == 0 and "request" or "response"
        add_change(tree, view, "declaration", change)
    end
end

local OWN_FIELDS = {
    ["hopseal-answer"] = dissect_answer,
    ["hopseal-changes"] = dissect_declaration,
}

local function dissect_own_field(tree, name, hex, view, source)
    if hex == "" or #hex % 2 == 1 or hex:find("[^0-9a-f]") then
        malformed("%s is not in lower-case hex", name)
    end
    OWN_FIELDS[name](tree, reader_of(ByteArray.new(hex):tvb(name)), view, source)
end

-- Returns the names in order.
local function dissect_field_list(tree, r, view, source)
    local names = {}
    while r:left() > 0 do
        local from = r.at
        local name_bytes, value_bytes = r:block(2, "a field's name"), r:block(2, "a field's value")
        local name, value = printable(name_bytes:raw()), printable(value_bytes:raw())
        local item = tree:add(fields.field, r.tvb(from, r.at - from), name .. ": " .. value)
        name_bytes:add_text(item, "field.name")
        value_bytes:add_text(item, "field.value")
        names[#names + 1] = name
        if OWN_FIELDS[name] then
            guarded(dissect_own_field, item, name, value, view, source)
        elseif name == ":method" or name == ":path" or name == ":status" then
            add_to_summary(view, value)
        end
    end
    return names
end

local function dissect_entry(tree, r)
    local from = r.at
    local kind, item = r:add_number(tree, "entry.type", 1, ENTRIES)
    local entry = { kind = kind, item = item }
    if kind == WRITE then
        r:add(item, "entry.input", 32)
        r:add(item, "entry.output", 32)
        entry.undo = r:block(3, "an undo list")
    elseif kind ~= PASS then
        r:add(item, "entry.digest", 32)
    end
    r:add(item, "entry.tag", 16)
    r:close(item, from)
    return entry
end

-- An entry does not name its owner: the last is the sender's, and so on back along the path.
local function name_owners(entries, view, direction)
    local sender = sender_position(view.channel, direction)
    for index, entry in ipairs(sender and entries or {}) do
        local position = sender + (#entries - index) * (direction == "request" and -1 or 1)
        local name = name_at(view.channel, position)
        if not name then
            malformed("a log has more entries than there are senders")
        end
        entry.position = position
        entry.item:append_text(" by " .. name)
        add_generated(entry.item, "entry.owner", name)
        add_generated(entry.item, "entry.position", position)
    end
end

local function dissect_log(tree, r, view, direction)
    local entries = {}
    repeat
        local entry = dissect_entry(tree, r)
        entries[#entries + 1] = entry
        if (entry.kind == SOURCE) ~= (#entries == 1) then
            malformed("SOURCE has to be a log's first entry, and no other")
        elseif #entries > ENTRIES_MAX then
            malformed("a log has more than %d entries", ENTRIES_MAX)
        end
    until r:left() == 0
    name_owners(entries, view, direction)
    return entries
end

-- Takes `names` back to the writer's input. Returns the changes that the steps suggest: without
-- hashing values, a name that is both deleted and inserted can only be called changed.
local function dissect_undo(tree, r, names)
    local changes, by_name = {}, {}
    while r:left() > 0 do
        local from = r.at
        local step, item = r:add_number(tree, "undo.step", 1, STEPS)
        local index, name = r:add_number(item, "undo.position", 2) + 1, nil
        if index > #names + (step == DELETE and 0 or 1) then
            malformed("an undo step's position is past the end of the list")
        elseif step == DELETE then
            name = table.remove(names, index)
            add_generated(item, "undo.name", name)
        else
            name = r:block(1, "a name"):add_text(item, "undo.name")
            r:add(item, "undo.value_hash", 32)
            table.insert(names, index, name)
        end
        item:append_text(" " .. name)
        r:close(item, from)
        local action = step == DELETE and "add" or "remove"
        if not by_name[name] then
            by_name[name] = { field = name, action = action }
            changes[#changes + 1] = by_name[name]
        elseif by_name[name].action ~= action then
            by_name[name].action = "change"
        end
    end
    return changes
end

-- `names` is nil for a payload that is no field list.
local function add_logged_changes(view, direction, part, entries, names)
    for index = #entries, 1, -1 do
        local entry, changes = entries[index], {}
        if entry.undo and names then
            changes = dissect_undo(entry.item, entry.undo, names)
        elseif entry.undo then
            entry.undo:finish("a WRITE that is not of a field list")
            changes = { { action = "change" } }
        elseif entry.inserts then
            changes = { { action = "add" } }
        end
        for _, change in ipairs(changes) do
            change.position, change.direction, change.part = entry.position, direction, part
            add_change(entry.item, view, "log", change)
        end
    end
end

local function dissect_record(tree, r, view, flow)
    local item = r:open(tree, "record")
    if flow.exchange.number then
        add_generated(item, "exchange", flow.exchange.number)
    end
    add_generated(item, "direction", flow.direction)
    local kind = r:add_number(item, "record.type", 1, RECORDS)
    local flags = add_flags(item, r, "record.end")
    local log_length = r:add_number(item, "record.log_length", 3)
    local payload_length = r:add_number(item, "record.payload_length", 3)
    local title = flow.direction .. " " .. RECORDS[kind] .. (flags == 1 and " END" or "")
    item:append_text(": " .. title)
    summarise(view, title)
    if flags > 1 then
        malformed("a record has unknown flags")
    elseif log_length > LOG_MAX or payload_length > PAYLOAD_MAX then
        malformed("a record's log may have %d bytes, and its payload %d", LOG_MAX, PAYLOAD_MAX)
    end

    local log, payload = r:take(log_length, "a log"), r:take(payload_length, "a payload")
    local entries = guarded(dissect_log, log:open(item, "log"), log, view, flow.direction) or {}
    local source = entries[1] and entries[1].position
    if kind == RECEIPT then
        dissect_receipt(item, payload, view)
    elseif kind == DATA then
        if payload_length > 0 then
            payload:add(item, "data")
        end
        if source then
            entries[1].inserts = flow.source and source ~= flow.source
        end
        add_logged_changes(view, flow.direction, "body", entries)
    else
        if kind == HEAD and not view.pinfo.visited then
            flow.source = source
        end
        local names = dissect_field_list(item, payload, view, source)
        add_logged_changes(view, flow.direction, kind == TRAILERS and "trailer" or "header",
            entries, names)
    end
end

---- Reassembly ----

-- A flow is one direction of a segment or of an exchange: a run of units, which ignore the
-- boundaries of what carries them. A unit's layout has a `name`, the size of its `header`,
-- `dissect`, and `measure`, which gives the unit's size and the layout of the next, if any. For a
-- header that is refused it gives no size, and the flow ends there.

local function fill(unit, r, size)
    local piece = r:take(math.min(size - unit.held, r:left()))
    unit.parts[#unit.parts + 1] = piece:raw()
    unit.held = unit.held + piece:left()
end

-- Feeds the flow, which has to happen once and in order. Returns the pieces that `r` falls into.
local function split(flow, r, frame_number)
    local pieces = {}
    while r:left() > 0 and (flow.unit or flow.layout) do
        local unit, from = flow.unit or { layout = flow.layout, parts = {}, held = 0 }, r.at
        local header = unit.layout.header
        fill(unit, r, unit.size or header)
        if not unit.size and unit.held == header then
            local size, following = unit.layout.measure(table.concat(unit.parts), flow)
            unit.size, flow.layout = size or header, following
            fill(unit, r, unit.size)
        end
        local whole = unit.held == unit.size
        pieces[#pieces + 1] = { unit = unit, at = from, size = r.at - from, completes = whole }
        flow.unit = not whole and unit or nil
        if whole then
            unit.bytes = r.at - from < unit.size and table.concat(unit.parts)
            unit.parts, unit.frame_number = nil, frame_number
        end
    end
    if r:left() > 0 then
        pieces[#pieces + 1] = { at = r.at, size = r:left() }
    end
    return pieces
end

local function add_truncated(tree, what, unit)
    tree:add_proto_expert_info(TRUNCATED,
        ("%s ends inside %s, after %d bytes of it"):format(what, unit.layout.name, unit.held))
end

local function dissect_pieces(tree, r, view, flow, pieces)
    for _, piece in ipairs(pieces) do
        local unit, part = piece.unit, r:part(piece.at, piece.size)
        if not unit then
            part:add(tree, "unread")
        elseif piece.completes then
            part = unit.bytes and reader_of_new(unit.bytes, "Reassembled Hopseal") or part
            guarded(unit.layout.dissect, tree, part, view, flow, unit)
        else
            local item = part:add(tree, "fragment"):set_text("Fragment of " .. unit.layout.name)
            if unit.frame_number then
                add_generated(item, "reassembled_in", unit.frame_number)
            elseif view.pinfo.visited then
                add_truncated(item, "The capture", unit)
            end
        end
    end
end

local RECORD = { name = "a record", header = 8, dissect = dissect_record }

function RECORD.measure(header)
    local kind, flags = header:byte(1, 2)
    local log, payload = number_in(header, 3, 5), number_in(header, 6, 8)
    if RECORDS[kind] and flags <= 1 and log <= LOG_MAX and payload <= PAYLOAD_MAX then
        return #header + log + payload, flags == 0 and RECORD or nil
    end
end

---- HPACK ----

-- Wireshark keeps one HPACK table for a connection, and each channel of a pooled one has its own.
-- So this reads what is needed of RFC 7541: a `:path` that is a slash and digits.

local HPACK_STATIC, PATH_IN_HUFFMAN = 61, "\185\88\211\63"
local STATIC_PATHS = { [4] = { is_path = true }, [5] = { is_path = true } }
-- By their code, after a leading 1 that keeps its length.
local HUFFMAN = {
    [0x20] = "0", [0x21] = "1", [0x22] = "2", [0x58] = "/", [0x59] = "3", [0x5a] = "4",
    [0x5b] = "5", [0x5c] = "6", [0x5d] = "7", [0x5e] = "8", [0x5f] = "9",
}

-- `first` is the byte that it starts in, of which it has the values below `range`.
local function hpack_integer(r, first, range)
    local number, scale = first % range, 1
    local more = number == range - 1
    while more do
        local byte = r:number(1, "an HPACK integer")
        number, scale, more = number + byte % 128 * scale, scale * 128, byte >= 128
        if more and scale > 0x200000 then
            malformed("an HPACK integer is too long")
        end
    end
    return number
end

-- Returns the bytes, and whether they are in Huffman's code.
local function hpack_string(r)
    local first = r:number(1, "an HPACK string")
    return r:take(hpack_integer(r, first, 128), "an HPACK string"):raw(), first >= 128
end

-- Nothing, if the text has any other character.
local function huffman_path(bytes)
    local text, code = {}, 1
    for at = 1, #bytes do
        for shift = 7, 0, -1 do
            code = code * 2 + (has_bit(bytes:byte(at), 2 ^ shift) and 1 or 0)
            if HUFFMAN[code] then
                text[#text + 1], code = HUFFMAN[code], 1
            elseif code > 0xff then
                return nil
            end
        end
    end
    return table.concat(text)
end

-- `entries` is the dynamic table, oldest first. Eviction moves no index, so it evicts nothing.
local function hpack_path(r, entries)
    local function entry_at(index)
        return STATIC_PATHS[index] or entries[#entries + HPACK_STATIC + 1 - index] or {}
    end
    local path
    while r:left() > 0 do
        local first, entry = r:number(1), {}
        if first >= 0x80 then
            entry = entry_at(hpack_integer(r, first, 0x80))
        elseif first >= 0x20 and first < 0x40 then
            hpack_integer(r, first, 0x20) -- the table's size
        else
            local index = hpack_integer(r, first, first >= 0x40 and 0x40 or 0x10)
            if index > 0 then
                entry.is_path = entry_at(index).is_path
            else
                local name, coded = hpack_string(r)
                entry.is_path = name == (coded and PATH_IN_HUFFMAN or ":path")
            end
            local value, coded = hpack_string(r)
            entry.path = entry.is_path and (coded and huffman_path(value) or not coded and value)
            entries[#entries + 1] = first >= 0x40 and entry or nil
        end
        path = path or entry.path
    end
    return path
end

---- HTTP/2 ----

-- Wireshark's own dissector gets each whole frame of a connection, and undoes HPACK.
local http2, http2_path = Dissector.get("http2"), Field.new("http2.headers.path")

local H2_DATA, H2_HEADERS, H2_RESET, H2_PING, H2_GOAWAY, H2_CONTINUATION = 0, 1, 3, 6, 7, 9
local H2_END_STREAM, H2_ACK, H2_END_HEADERS, H2_PADDED, H2_PRIORITY = 0x01, 0x01, 0x04, 0x08, 0x20

local function exchange_of(channel, stream)
    local exchange = channel.exchanges[stream] or {}
    if not exchange.request then
        exchange.request = { layout = RECORD, exchange = exchange, direction = "request" }
        exchange.response = { layout = RECORD, exchange = exchange, direction = "response" }
        channel.exchanges[stream] = exchange
    end
    return exchange
end

local function exchange_number(path)
    local digits, number = path:match("^/0*(%d+)$"), UInt64.new(0)
    if not digits or #digits > 20 or (#digits == 20 and digits > "18446744073709551615") then
        return nil
    end
    for digit in digits:gmatch(".") do
        number = number * 10 + tonumber(digit)
    end
    return number
end

local function unpadded(r, flags)
    local padding = has_bit(flags, H2_PADDED) and r:number(1, "the length of padding") or 0
    if padding > r:left() then
        malformed("a frame is shorter than its padding")
    end
    return r:take(r:left() - padding)
end

local function dissect_data(tree, r, view, flow, frame, flags)
    r = unpadded(r, flags)
    frame.pieces = frame.pieces or split(flow, r, view.pinfo.number)
    dissect_pieces(tree, r, view, flow, frame.pieces)
end

local function dissect_stream_end(tree, flow)
    if flow.unit then
        add_truncated(tree, "The stream", flow.unit)
    elseif flow.layout then
        tree:add_proto_expert_info(TRUNCATED, "The stream ends before a record with END")
    end
end

local function dissect_reset(tree, r, view)
    local code = r:number(4, "an error code") - RESET_BASE
    if code >= 0 and code <= 0xffff then
        local text = "reset (" .. (CHECKS[code] or "connection") .. ")"
        tree:add(fields["reset.check"], r.tvb(r.at - 2, 2))
            :add_proto_expert_info(REFUSAL, (view.channel.streams and "The channel" or
                "The exchange") .. " was " .. text)
        summarise(view, text)
    end
end

-- The `:path` of the field block that this frame ends, in a channel of a pooled connection.
local function nested_path(r, flow, frame, kind, flags)
    if kind == H2_DATA or flow.direction ~= "request" or frame.decoded then
        return nil
    end
    frame.decoded = true
    if kind == H2_HEADERS then
        r, flow.block = unpadded(r, flags), {}
        r:take(has_bit(flags, H2_PRIORITY) and 5 or 0, "a priority")
    end
    local block = flow.block or malformed("CONTINUATION follows no HEADERS")
    block[#block + 1] = r:raw()
    if has_bit(flags, H2_END_HEADERS) then
        local bytes = table.concat(block)
        flow.block = nil
        return hpack_path(setmetatable({ bytes = bytes, at = 0, stop = #bytes }, Reader),
            flow.hpack)
    end
end

local function dissect_signal(tree, r, view, kind, flags)
    if kind == H2_RESET then
        dissect_reset(tree, r, view)
    elseif kind == H2_PING and not has_bit(flags, H2_ACK) and r:raw() == "draining" then
        r:add(tree, "draining")
        summarise(view, "draining")
    elseif kind == H2_GOAWAY and r:take(8, "GOAWAY") and r:raw():byte() == NOTICE then
        dissect_message(tree, r, view)
    end
end

-- Returns the type, the flags and the stream.
local function read_frame_header(r)
    r:take(3)
    local kind, flags = r:number(1), r:number(1)
    return kind, flags, r:number(4) % 0x80000000
end

local function dissect_frame(tree, r, view, segment_flow, frame)
    local paths_before, nested = select("#", http2_path()), segment_flow.hpack
    if not nested then
        hand_over(http2, r, view.pinfo, view.root)
    end
    local kind, flags, stream = read_frame_header(r)
    if nested then
        tree:add(fields["frame.type"], r.tvb(r.at - 6, 1))
            :add(fields["frame.stream"], r.tvb(r.at - 4, 4), stream)
    end
    if kind ~= H2_DATA and kind ~= H2_HEADERS and kind ~= H2_CONTINUATION then
        return dissect_signal(tree, r, view, kind, flags)
    end
    local exchange = exchange_of(view.channel, stream)
    local flow, found = exchange[segment_flow.direction], ({ http2_path() })[paths_before + 1]
    local path = nested and nested_path(r, segment_flow, frame, kind, flags) or
        found and found.value
    exchange.number = exchange.number or path and exchange_number(path)
    if kind == H2_DATA then
        dissect_data(tree, r, view, flow, frame, flags)
    end
    if kind ~= H2_CONTINUATION and has_bit(flags, H2_END_STREAM) then
        dissect_stream_end(tree, flow)
    end
end

local FRAME = { name = "an HTTP/2 frame", header = 9, dissect = dissect_frame }

function FRAME.measure(header)
    return #header + number_in(header, 1, 3), FRAME
end

local MAGIC = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
local PREFACE = { name = "the HTTP/2 preface", header = #MAGIC }

function PREFACE.measure(header)
    return #header, header == MAGIC and FRAME or nil
end

function PREFACE.dissect(_, r, view, flow)
    if r:raw() ~= MAGIC then
        malformed("HTTP/2's preface does not follow confirm")
    elseif not flow.hpack then
        hand_over(http2, r, view.pinfo, view.root)
    end
end

local MESSAGE = { name = "a message", header = 4 }

-- The type also tells which way the flow goes.
function MESSAGE.measure(header, flow)
    local kind, length = header:byte(), number_in(header, 2, 4)
    if MESSAGES[kind] and kind ~= HELLO and length <= MESSAGE_MAX[kind] then
        flow.direction = kind == ATTESTATIONS and "response" or "request"
        return #header + length, kind == ATTESTATIONS and FRAME or kind ~= NOTICE and PREFACE or nil
    end
end

function MESSAGE.dissect(tree, r, view)
    dissect_message(tree, r, view)
end

-- What a flow has begun and not finished, itself or in anything that it carries.
local function unfinished_unit(flow)
    local unit = flow.unit
    for _, carried in pairs(flow.direction and (flow.channel.streams or flow.channel.exchanges)
        or {}) do
        local inner = carried[flow.direction]
        unit = unit or (inner.channel and unfinished_unit(inner)) or inner.unit
    end
    return unit
end

---- Pooled connections ----

local HELLO_MESSAGE = { name = "a message", header = 4 }

function HELLO_MESSAGE.measure(header)
    local length = number_in(header, 2, 4)
    if header:byte() == HELLO and length <= MESSAGE_MAX[HELLO] then
        return #header + length, MESSAGE
    end
end

function HELLO_MESSAGE.dissect(tree, r, view)
    if r:raw():byte() ~= HELLO then
        malformed("a channel of a pooled connection does not start with the hello")
    end
    dissect_message(tree, r, view, HELLO)
end

-- Each stream stands for a segment, and has its two flows.
local function channel_of(connection, stream)
    local channel = connection.streams[stream] or { exchanges = {} }
    if not channel.request then
        channel.request = { layout = HELLO_MESSAGE, channel = channel, hpack = {} }
        channel.response = { layout = MESSAGE, channel = channel, hpack = {} }
        connection.streams[stream] = channel
    end
    return channel
end

local function dissect_pooled_frame(tree, r, view, connection_flow, frame)
    hand_over(http2, r, view.pinfo, view.root)
    local kind, flags, stream = read_frame_header(r)
    if kind == H2_DATA or kind == H2_RESET then
        tree = tree:add(fields.channel, r.tvb(r.at - 4, 4), stream)
    end
    if kind ~= H2_DATA then
        return dissect_signal(tree, r, view, kind, flags)
    end
    local channel = channel_of(view.channel, stream)
    local flow = channel[connection_flow.direction]
    dissect_data(tree, r, setmetatable({ channel = channel }, { __index = view }), flow, frame,
        flags)
    if has_bit(flags, H2_END_STREAM) then
        frame.cut = frame.cut or not frame.ended and unfinished_unit(flow)
        frame.ended = true
        if frame.cut then
            add_truncated(tree, "The channel", frame.cut)
        end
    end
end

local POOLED_FRAME = { name = FRAME.name, header = FRAME.header, dissect = dissect_pooled_frame }

function POOLED_FRAME.measure(header)
    return FRAME.measure(header), POOLED_FRAME
end

-- Either side may speak first. The one that connected starts with the preface.
local POOLED_START = { name = "the start of HTTP/2", header = FRAME.header }

function POOLED_START.measure(header, flow)
    flow.direction = header == MAGIC:sub(1, #header) and "request" or "response"
    return flow.direction == "request" and #MAGIC or FRAME.measure(header), POOLED_FRAME
end

function POOLED_START.dissect(tree, r, view, flow, frame)
    if flow.direction == "response" then
        dissect_pooled_frame(tree, r, view, flow, frame)
    elseif r:raw() == MAGIC then
        hand_over(http2, r, view.pinfo, view.root)
    else
        malformed("a pooled connection does not start with HTTP/2's preface")
    end
end

---- Segments ----

local tcp_stream, tcp_flags = Field.new("tcp.stream"), Field.new("tcp.flags")
local tcp_payload = Field.new("tcp.payload")
local tls_extension = Field.new("tls.handshake.extension.type")
local TCP_FIN, TCP_SYN, TCP_RST = 0x01, 0x02, 0x04
local TCP_FLAGS_OFFSET, HEADERS_MAX = 13, 256
local PORT_TCP = 2 -- Wireshark's PT_TCP

-- Wireshark goes through a capture once in order, and then visits packets in any order. So `calls`
-- keeps what each packet's decrypted records fell into, and `watched` what else it showed.
local flows, calls, watched, hellos

function hopseal.init()
    flows, calls, watched, hellos = {}, {}, {}, {}
end

-- Names for the packet's direction, and for the opposite one.
local function directions_of(pinfo)
    local source = tostring(pinfo.net_src) .. " " .. pinfo.src_port
    local destination = tostring(pinfo.net_dst) .. " " .. pinfo.dst_port
    return source .. " " .. destination, destination .. " " .. source
end

-- It tells apart the connections that use the same ports in turn.
local function stream_number()
    local stream = tcp_stream()
    return stream and stream.value
end

local function flow_of(pinfo, pooled)
    local forth, back = directions_of(pinfo)
    local stream = stream_number()
    if not flows[forth] or flows[forth].stream ~= stream then
        local channel = pooled and { streams = {} } or { exchanges = {} }
        local layout = pooled and POOLED_START or MESSAGE
        flows[forth] = { layout = layout, channel = channel, stream = stream }
        flows[back] = { layout = layout, channel = channel, stream = stream }
    end
    return flows[forth]
end

local function view_of(pinfo, root, channel)
    return { pinfo = pinfo, root = root, channel = channel, summary = {} }
end

-- The dissectors that were handed something write the columns too, so a packet's summary is kept
-- aside and written after them. A packet with only HTTP/2's own frames keeps HTTP/2's.
local function write_columns(view)
    local pinfo = view.pinfo
    if #view.summary > 0 then
        local before = pinfo.private.hopseal_info
        pinfo.private.hopseal_info = (before and before .. ", " or "") ..
            table.concat(view.summary, ", ")
    end
    pinfo.cols.protocol:set("HOPSEAL")
    if pinfo.private.hopseal_info then
        pinfo.cols.info:clear_fence()
        pinfo.cols.info:set(pinfo.private.hopseal_info)
    end
end

local function dissect_decrypted(tvb, pinfo, root, pooled)
    local ordinal = tonumber(pinfo.private.hopseal_calls or 0) + 1
    pinfo.private.hopseal_calls = tostring(ordinal)
    local key, r = pinfo.number .. " " .. ordinal, reader_of(tvb)
    if not calls[key] then
        local flow = flow_of(pinfo, pooled)
        calls[key] = { flow = flow, pieces = split(flow, r, pinfo.number) }
    end
    local flow = calls[key].flow
    local view = view_of(pinfo, root, flow.channel)
    dissect_pieces(root:add(hopseal, tvb()), r, view, flow, calls[key].pieces)
    write_columns(view)
    return tvb:len()
end

local pool = Proto("hopseal_pool", "Hopseal on a pooled connection")

function hopseal.dissector(tvb, pinfo, root)
    return dissect_decrypted(tvb, pinfo, root, false)
end

function pool.dissector(tvb, pinfo, root)
    return dissect_decrypted(tvb, pinfo, root, true)
end

DissectorTable.get("tls.alpn"):add("hopseal/1", hopseal)
DissectorTable.get("tls.alpn"):add("hopseal-pool/1", pool)

---- Outside the decrypted bytes ----

-- TLS has no table for the dissectors of its extensions, so this looks at each packet afterwards.
local watcher = Proto("hopseal_clear", "Hopseal in the clear")

local function find_hello()
    for _, extension in ipairs({ tls_extension() }) do
        if extension.value == HELLO_EXTENSION then
            local r = reader_of(extension.source)
            return r:part(extension.offset + 2, r.stop - extension.offset - 2)
        end
    end
end

-- Notes, in the order of the capture, whether a notice answers a hello in place of TLS, and what
-- the connection's end leaves unfinished.
local function watch(pinfo, hello, payload, flags)
    local forth, back = directions_of(pinfo)
    local found, flow = {}, flows[forth]
    if hello then
        hellos[back] = true
    elseif payload and hellos[forth] then
        hellos[forth] = nil
        found.notice = payload.range:raw():byte() == NOTICE
    end
    local ends = has_bit(flags, TCP_FIN) or has_bit(flags, TCP_RST)
    if ends and flow and flow.stream == stream_number() then
        found.cut = unfinished_unit(flow)
    end
    return (found.notice or found.cut) and found or false
end

-- The first pass of `tshark -2` gives Lua no fields, and so no stream number. There a new
-- connection is known by its SYN, in the header that starts with the packet's ports.
local function forget_at_syn(tvb, pinfo)
    local forth, ports = directions_of(pinfo), ("%04x%04x"):format(pinfo.src_port, pinfo.dst_port)
    local headers = flows[forth] and tvb:raw(0, math.min(tvb:len(), HEADERS_MAX))
    local at = headers and headers:find(ByteArray.new(ports):raw(), 1, true)
    if at and has_bit(headers:byte(at + TCP_FLAGS_OFFSET) or 0, TCP_SYN) then
        flows[forth] = nil
    end
end

function watcher.dissector(tvb, pinfo, root)
    local flags = tcp_flags()
    if not flags then
        if pinfo.port_type == PORT_TCP then
            forget_at_syn(tvb, pinfo)
        end
        return 0
    end
    local hello, payload = find_hello(), tcp_payload()
    if watched[pinfo.number] == nil then
        watched[pinfo.number] = watch(pinfo, hello, payload, flags.value)
    end
    local found, view = watched[pinfo.number] or {}, view_of(pinfo, root, {})
    if hello then
        guarded(function(tree) dissect_hello(tree, hello:block(2, "the hello"), view) end,
            root:add(hopseal))
        pinfo.cols.info:append(#view.summary > 0 and ", Hopseal " .. view.summary[1] or "")
    elseif found.notice and payload then
        guarded(dissect_message, root:add(hopseal, payload.range), reader_of(payload.range:tvb()),
            view)
        write_columns(view)
    end
    if found.cut then
        add_truncated(root:add(hopseal), "The connection", found.cut)
    end
    return 0
end

register_postdissector(watcher)
