"""The S3 clients. Internal."""
