site_name: churncast
theme: {name: readthedocs, highlightjs: false}
exclude_docs: |
  *.py
  __pycache__/
  requirements.txt
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_section_style: list
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
extra_css: [manual.css]
nav:
  - index.md
  - tutorial.md
  - Prepare your data: [init.md, data.md, billing.md, events.md, transactions.md]
  - Act on predictions: [causes.md, decisions.md, forecast.md, promotions.md]
  - Run it: [python.md, production.md, cloud.md]
  - Reference: [commands.md, config.md, api.md, glossary.md]
  - Background: [method.md, benchmarks.md, architecture.md]
