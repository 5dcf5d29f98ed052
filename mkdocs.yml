site_name: stumpwise
site_description: Fast, exact AdaBoost for tables
# The built pages then also work straight from the disk.
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [manual.css]

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Getting started: index.md
  - Guides:
      - Moving from scikit-learn: scikit-learn.md
      - Choosing an algorithm and tuning: tuning.md
      - Noisy labels and imbalance: noise-and-imbalance.md
      - When another model is better: other-models.md
      - Seeing inside a model: diagnostics.md
      - GPU: gpu.md
      - Dask: dask.md
  - Reference:
      - Parameters: parameters.md
      - Python: python.md
      - Command line: command-line.md
      - Rust: rust.md
      - Input files: files.md
      - Model file and limits: model-file.md
      - ONNX export: export.md
  - Background:
      - The mathematics: algorithms.md
      - Performance of fitting: performance.md
      - Performance of other calls: performance-calls.md
      - Accuracy: accuracy.md
      - Architecture: architecture.md
