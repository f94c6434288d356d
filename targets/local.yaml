# A folder below the current one
url: ./iobench-data
