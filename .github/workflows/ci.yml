name: CI

on:
  push:
    branches: [main]
  pull_request:
  # Advisories appear without a commit.
  schedule:
    - cron: "17 5 * * 1"
  workflow_call:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  test:
    # This image has conda, with which scripts/tools installs the rest.
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - &checkout
        uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - &rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: .ci/run
        env:
          # Every write on the weekly run and for a release; otherwise a fifth of them, which changes from run to run.
          WINDLASS_KILLS: ${{ (github.event_name == 'schedule' || github.ref_type == 'tag') && 'all' || github.run_number }}

  # Every run has the tests of the module `oldest`. The weekly one runs the others on that version too.
  oldest-kubernetes:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - *checkout
      - *rust
      - run: .ci/run
        env:
          WINDLASS_KUBERNETES: oldest

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - *checkout
      - *rust
      - run: PATH=$(scripts/tools):$PATH cargo deny --locked check advisories

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - *checkout
      - run: docker build --tag windlass .
      - run: scripts/test-image windlass
