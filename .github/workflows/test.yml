name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CARGO_INCREMENTAL: "0"
  RUSTUP_TOOLCHAIN: "1.94.0"
  SBX_TEST_NO_SKIP: "1"

defaults:
  run:
    shell: bash

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo env "PATH=$PATH" .ci/install
      - run: sudo env "PATH=$PATH" .ci/install-sdk
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/install-released
      - name: Allow user namespaces, which Ubuntu restricts
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      # No test may skip. Those left out by name need cgroup v1, which the runner lacks.
      - run: >-
          sudo --preserve-env env "PATH=$PATH" "HOME=$HOME"
          SBX_TEST_THOROUGH=1 SBX_TEST_COMPOSE=/usr/libexec/docker/cli-plugins/docker-compose
          .ci/test --skip resource_limits::

  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo test --locked --package sbx-cli --test conformance
      - run: cargo test --locked --package sbx-argv --package sbx-seatbelt-profile
        if: ${{ !cancelled() }}

  windows:
    runs-on: windows-2025
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo test --locked --package sbx-cli --test windows
      - run: cargo test --locked --package sbx-wsl
        if: ${{ !cancelled() }}

  semver:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: . .ci/env && sudo install -d -o "$USER" "$SBX_SEMVER_PREFIX" "$SBX_TEST_RELEASED"
      - run: .ci/semver

  cross:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - run: >-
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
          --target aarch64-apple-darwin,x86_64-pc-windows-msvc,aarch64-unknown-linux-gnu
      - run: cargo xtask cross
