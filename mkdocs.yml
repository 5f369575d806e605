site_name: segattn
site_dir: build/site
use_directory_urls: false
# The theme would fetch its highlighter from the internet.
theme: {name: readthedocs, highlightjs: false}
exclude_docs: "*.py*"
hooks: [docs/generate.py]
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/docstring_examples.py]
            show_root_heading: true
            show_source: false
            show_bases: false
            merge_init_into_class: true
            filters: ["!^_", "!^(favour_background|reordered_like|resampled_like)$"]
nav:
  - index.md
  - tutorial.md
  - hospital.md
  - coming-from.md
  - How to:
      - data.md
      - labels.md
      - bids.md
      - dicom-labels.md
      - check.md
      - sizes.md
      - training.md
      - long-runs.md
      - nnunet.md
      - prediction.md
      - review.md
      - dicom-output.md
      - evaluation.md
      - reports.md
      - attention.md
      - viewer.md
      - studies.md
      - own-gate.md
      - own-network.md
      - handing-over.md
      - export.md
  - Reference:
      - commands.md
      - settings.md
      - python.md
      - reference.md
      - networks.md
      - gates.md
      - coordinates.md
      - pictures.md
  - benchmarks.md
  - upgrading.md
  - architecture.md
