# CoreWeave's LOTA cache on each node; cold and warm epochs are reported apart
url: s3://${IOBENCH_BUCKET}/iobench
endpoint: http://cwlota.com
addressing: virtual
part_size: 64MiB
provider_cache: true
prices:                # the list price of the hot tier, with no charge for requests; put in your own
  currency: USD
  date: 2026-12
  source: docs.coreweave.com/docs/pricing/pricing-storage
  per_gb_month: 0.06
# Data that was just written may be cached already, so as it stands a pass on reads is inconclusive.
# For cold figures, change provider_cache to bypass. For figures that are warm from the start:
# prestage: true
