name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: setup.cfg
      - name: Name the JIT cache
        run: echo "GEN9SIM_CACHE_DIR=$RUNNER_TEMP/gen9sim" >> "$GITHUB_ENV"
      # numba drops a cached function whose source file has a new time, as all have after a checkout.
      - name: Give the sources a fixed time
        run: git ls-files -z ir gen9 sim | xargs -0 touch --date=@1000000000
      - run: make setup
      - name: List the versions that the JIT cache depends on
        run: .venv/bin/python -m pip freeze | grep -E '^(numba|llvmlite|numpy)==' > .venv/jit-versions
      - uses: actions/cache@v4
        with:
          path: ${{ env.GEN9SIM_CACHE_DIR }}
          key: jit-${{ runner.os }}-${{ matrix.python }}-${{ hashFiles('.venv/jit-versions', 'ir/**/*.py', 'gen9/**/*.py', 'sim/**/*.py') }}
      - run: make lint
        if: matrix.python == '3.11'
      # Tests that need an oracle skip here; .ci/run installs the oracles.
      - run: make test
      - run: .venv/bin/gen9sim validate-ops
