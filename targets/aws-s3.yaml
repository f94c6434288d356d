# Amazon S3, bucket $IOBENCH_BUCKET, in the region of your AWS settings
url: s3://${IOBENCH_BUCKET}/iobench
addressing: virtual
part_size: 16MiB
# instance_credentials: true    # to use the machine's own role
