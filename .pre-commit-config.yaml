# `make hooks` installs these. They run the versions that pyproject.toml and package.json pin.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: javascript
        name: JavaScript format and lint
        entry: npm run --silent lint
        language: system
        files: \.(js|css)$
        pass_filenames: false
      - id: exports
        name: modules agree with their notebooks
        entry: .venv/bin/pytest -q tests/test_exports.py
        language: system
        files: ^(nbs/.*\.ipynb|sncd_nb/.*\.py)$
        pass_filenames: false
