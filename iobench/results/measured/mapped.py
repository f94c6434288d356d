"""The sums that a target which maps files keeps. In a measurement, a slash and the place follow each name."""

READS = "mapped.reads"
# Those page faults that began a fetch. Others wait for one that read-ahead has begun.
FAULTS = "mapped.faults"
# The bytes that the kernel booked to the reading threads, which it does on disks, NFS and Lustre, but not on FUSE.
ACCOUNTED = "mapped.accounted"
# The bytes that came into the page cache, and the files for which that is not known.
ARRIVED, UNWATCHED = "mapped.arrived", "mapped.unwatched"
