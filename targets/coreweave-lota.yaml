# CoreWeave's LOTA cache on each node; cold and warm epochs are reported apart
url: s3://${IOBENCH_BUCKET}/iobench
endpoint: http://cwlota.com
addressing: virtual
part_size: 64MiB
provider_cache: true
# Data that was just written may be cached already. For a figure that is surely cold:
# headers: {Cache-Control: no-store}
# For one that is warm from the start:
# prestage: true
