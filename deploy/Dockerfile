# From the top of the checkout: docker build -f deploy/Dockerfile -t iobench .
FROM python:3.12-slim-bookworm

# The MPI Operator's launcher reaches its workers over SSH, with keys that it mounts.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client openssh-server strace \
    && rm -rf /var/lib/apt/lists/* \
    && mkdir -p /run/sshd \
    && echo "StrictModes no" > /etc/ssh/sshd_config.d/mpi.conf \
    && printf "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nConnectionAttempts 10\n" > /etc/ssh/ssh_config.d/mpi.conf

COPY pyproject.toml README.md /source/
COPY iobench /source/iobench
COPY patterns /source/patterns
COPY targets /source/targets
COPY reports/contracts /source/reports/contracts
# hadolint ignore=DL3013
RUN pip install --no-cache-dir "/source[mpi]" mpich

WORKDIR /results
CMD ["iobench", "--help"]
