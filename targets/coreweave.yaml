# CoreWeave's object store itself, bucket $IOBENCH_BUCKET, in the zone given as $AWS_REGION
url: s3://${IOBENCH_BUCKET}/iobench
endpoint: https://cwobject.com
addressing: virtual    # the only kind that it takes
part_size: 64MiB
