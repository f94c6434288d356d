"""Google Cloud Storage and Azure Blob, through their fsspec libraries, which are extras."""
