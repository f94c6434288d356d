# From the top of the checkout: docker build -f deploy/Dockerfile -t iobench .
# For Arm nodes such as GB200s, add --platform linux/arm64.
FROM python:3.12-slim-bookworm

COPY pyproject.toml README.md /source/
COPY iobench /source/iobench
COPY patterns /source/patterns
COPY targets /source/targets
COPY reports/contracts /source/reports/contracts
COPY deploy/install /source/deploy/install
RUN /source/deploy/install && rm -rf /var/lib/apt/lists/*

WORKDIR /results
CMD ["iobench", "--help"]
