"""One request's way from a pattern to a target: timed, retried and checked.

A blocking target's methods are coroutines that never suspend. The same timing code then runs in a thread, a whole batch
at a time, so there are no sync and async twins.

A few shortcuts save CPU, and each falls back to the ordinary path with its retries. On open files a read is one system
call, and `senders` handle many small ones in bulk. `Read.then` chains a reader's small reads without waking its task.
`put_unmade` makes an upload's bytes as the socket takes them, so a part needs no buffer of its size.
"""
