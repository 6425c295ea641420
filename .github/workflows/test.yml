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

defaults:
  run:
    shell: bash

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: sudo apt-get update && sudo apt-get install --yes bubblewrap busybox-static
      - name: Allow user namespaces, which Ubuntu restricts
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: cargo test --locked --workspace --no-fail-fast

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
    env:
      SBX_TEST_NO_SKIP: "1"
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo test --locked --package sbx-cli --test windows
      - run: cargo test --locked --package sbx-wsl
        if: ${{ !cancelled() }}

  cross:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - run: >-
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
          --target aarch64-apple-darwin,x86_64-pc-windows-msvc,aarch64-unknown-linux-gnu
      - run: cargo xtask cross
