# Amazon S3, bucket $IOBENCH_BUCKET, in the region of your AWS settings
url: s3://${IOBENCH_BUCKET}/iobench
addressing: virtual
part_size: 16MiB
# instance_credentials: true    # to use the machine's own role
prices:                         # list prices of S3 Standard in us-east-1, without volume discounts; put in your own
  currency: USD
  date: 2026-12
  source: aws.amazon.com/s3/pricing
  per_gb_month: 0.023
  per_1000_puts: 0.005
  per_1000_gets: 0.0004
