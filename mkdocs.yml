site_name: gposterior
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: {permalink: true}
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - ideas.md
  - terms.md
  - Guides:
      - guides/bambi.md
      - guides/trial.md
      - guides/traces.md
      - guides/regression.md
      - guides/hierarchy.md
      - guides/predictors.md
      - guides/gibbs.md
      - guides/forecasters.md
      - guides/hub.md
  - Using it:
      - report.md
      - intervals.md
      - robust.md
      - choosing.md
      - combining.md
      - selection.md
      - live.md
      - pymc.md
      - bambi.md
      - diagnostics.md
      - scale.md
      - command.md
  - Reference:
      - api.md
      - methods.md
      - derivations.md
      - nodes.md
      - accuracy.md
      - performance.md
      - limits.md
      - format.md
  - contributing.md
