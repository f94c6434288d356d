"""Recipes with the parameters that providers publish, and real fio to run them."""

import json
import subprocess

FIO = {
    "together": """
[global]
ioengine=libaio
direct=1
bs=1M
size=10G
numjobs=8
iodepth=64
runtime=30
time_based
[read]
rw=read
[write]
stonewall
rw=write
""",
    "coreweave": """
[global]
ioengine=sync
direct=1
bs=1M
size=20G
numjobs=8
runtime=120
time_based=1
[write]
rw=write
""",
    "crusoe": """
[global]
ioengine=libaio
direct=1
numjobs=16
size=4G
ramp_time=5s
runtime=60s
time_based
[bandwidth]
rw=write
bs=1M
iodepth=32
[iops]
stonewall
rw=randread
bs=4k
iodepth=128
""",
    "nebius": """
[global]
ioengine=libaio
direct=1
bsrange=64k-2M
numjobs=16
iodepth=16
size=4G
[in-sequence]
rw=read
[at-random]
stonewall
rw=randwrite
""",
    "ml-engineering": """
[read-test]
ioengine=libaio
direct=1
filesize=1g
blocksize=4k
readwrite=read
numjobs=16
iodepth=64
verify=0
randrepeat=0
unlink=1
""",
}
HELM = """
replicaCount: 1
image: {repository: minio/warp}
configFile: |
  warp:
    api: v1
    benchmark: get
    remote:
      access-key: an-access-key-of-the-recipe
      secret-key: a-secret-key-of-the-recipe
      host: ['127.0.0.1:9']
      bucket: production
    params:
      duration: 5m
      concurrent: 300
      objects: 2500
      obj:
        size: 15MiB
"""


def with_options(text, **options):
    """Every job gets them, after its own."""
    own = "".join(f"{name}={value}\n" for name, value in options.items())
    head, *sections = text.split("\n[")
    return "\n[".join([head, *(f"{section.rstrip()}\n{own}" for section in sections)])


def real_fio(file, folder, launcher=()):
    """Each group's totals, as fio reports them."""
    folder.mkdir(exist_ok=True)
    command = [*launcher, "fio", "--output-format=json", "--group_reporting", str(file)]
    out = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    return json.loads(out[out.index("{") :])["jobs"]
