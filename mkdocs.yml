# `make site` builds the manual into ./site, and fails on a broken link.
site_name: iobench
site_description: Will this storage keep your GPUs busy?
theme:
  name: readthedocs
  # It would come from another host.
  highlightjs: false
extra_css: [site.css]
markdown_extensions: [{toc: {permalink: true}}]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - README.md
  - Guides:
      - guides/test-storage.md
      - guides/slow-job.md
      - guides/own-code.md
      - guides/checkpoint-design.md
      - guides/serving.md
      - guides/provider.md
      - guides/cluster.md
      - guides/keep-watch.md
  - Reference:
      - reference/commands.md
      - reference/patterns.md
      - reference/training.md
      - reference/datasets.md
      - reference/checkpoints.md
      - reference/serving.md
      - reference/models.md
      - reference/imports.md
      - reference/own-code.md
      - reference/profiler.md
      - reference/job.md
      - reference/contracts.md
      - reference/targets.md
      - reference/clusters.md
      - reference/findings.md
      - reference/metrics.md
      - reference/results.md
      - reference/python.md
      - reference/glossary.md
  - Method:
      - method/measuring.md
      - method/diagnosis.md
      - method/job-model.md
      - method/accuracy.md
      - method/speed.md
      - method/tried.md
