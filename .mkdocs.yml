site_name: kpm
site_description: Bayesian optimisation from gradients, duels and invasive measurements
docs_dir: docs
site_dir: build/site
strict: true
validation:
  anchors: warn
  omitted_files: warn
theme:
  name: readthedocs
  highlightjs: false
nav:
  - index.md
  - Jobs: [gradients.md, atoms.md, duels.md, invasive.md, laser.md]
  - Studies: [spaces.md, storage.md, tables.md, cli.md, web.md, plots.md]
  - Other tools: [integrations.md, botorch.md]
  - Theory: [method.md, games.md, paper.md]
  - Look-up: [benchmarks.md, reference.md, architecture.md, changelog.md]
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            filters: ["!^_"]
