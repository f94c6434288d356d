"""`iobench nightly --minio`, for those who call this file in place of `make nightly`."""

import sys

from iobench.cli.main import main

if __name__ == "__main__":
    sys.argv[1:1] = ["nightly", "--minio"]
    main()
