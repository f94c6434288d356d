"""A run that needs many open files, and a limit on them."""


def with_files(option):
    return ["sh", "-c", f'ulimit {option}; exec "$@"', "sh"]


MANY = {
    "pattern": "throughput",
    "objects": 300,
    "object_size": "4KiB",
    "concurrency": 300,
    "duration": 1,
    "processes": 1,
}
