# CoreWeave's object store itself, bucket $IOBENCH_BUCKET, in the zone given as $AWS_REGION
url: s3://${IOBENCH_BUCKET}/iobench
endpoint: https://cwobject.com
addressing: virtual    # the only kind that it takes
part_size: 64MiB
prices:                # the list price of the hot tier, with no charge for requests; put in your own
  currency: USD
  date: 2026-12
  source: docs.coreweave.com/docs/pricing/pricing-storage
  per_gb_month: 0.06
