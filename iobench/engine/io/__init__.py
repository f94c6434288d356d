"""One request's way from a pattern to a target: timed, retried and checked."""
