"""The requests of the AWS Common Runtime's S3 client, on which s3torchconnector is built."""

from iobench.base.units import MIB

PART_SIZE = 8 * MIB
# It allows this many for its default target of 10 Gbit/s.
CONNECTIONS = 25
