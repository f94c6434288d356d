# Lustre, GPFS, WEKA or VAST at $IOBENCH_FOLDER, with O_DIRECT
url: ${IOBENCH_FOLDER}
direct: true
part_size: 16MiB
