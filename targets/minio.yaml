# MinIO at $MINIO_ENDPOINT (default: this machine), bucket $IOBENCH_BUCKET (default: iobench)
url: s3://${IOBENCH_BUCKET:-iobench}/iobench
endpoint: ${MINIO_ENDPOINT:-http://127.0.0.1:9000}
addressing: path
