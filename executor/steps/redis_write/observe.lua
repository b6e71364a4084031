-- ARGV: the hash's fields that are to be written, if any.
-- Result: {the time, the key's type, its expiry, the fields' expiries}.
return {now, kind, read_expiry(), read_field_expiries(ARGV)}
