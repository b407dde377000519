site_name: jointfit
site_description: The most accurate model of a given size, in seconds, ready to ship.
use_directory_urls: false
strict: true
theme:
  name: readthedocs
  highlightjs: false
extra_css: [site.css]
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight: {noclasses: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/hooks.py]
            docstring_style: numpy
            docstring_section_style: list
            # The docstrings give the types, and name parameters that a base class takes.
            docstring_options: {warnings: false}
            filters: ["!^_"]
            inherited_members: true
            heading_level: 3
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            merge_init_into_class: true

nav:
  - Home: index.md
  - Start:
      - getting-started.md
      - when-it-helps.md
      - methods.md
  - Guides:
      - signals.md
      - budget.md
      - firmware.md
      - text.md
      - unknown.md
      - map.md
      - many-labels.md
      - small-data.md
      - words.md
      - nets.md
      - scale.md
      - command-line.md
      - own-stage.md
  - Reference:
      - chains.md
      - stages.md
      - windows.md
      - losses.md
      - model-selection.md
      - auxiliary-coordinates.md
      - trace-norm.md
      - plots.md
      - c.md
      - onnx.md
      - model-files.md
      - api.md
  - Benchmarks:
      - results.md
      - benchmarks.md
      - stage-benchmarks.md
      - net-benchmarks.md
      - trace-norm-benchmarks.md
  - Contributing:
      - architecture.md
