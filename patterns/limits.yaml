# The storage's four limits in about a minute: wait, one stream, bandwidth and request rate
pattern: limits
