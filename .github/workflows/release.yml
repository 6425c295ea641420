name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.94.0"

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Check that the tag names this version
        run: |
          for file in Cargo.toml crates/sbx-serve/{python/pyproject.toml,typescript/package.json}; do
            grep -E "^ *\"?version\"?(:| =) \"${GITHUB_REF_NAME#v}\"" "$file"
          done
      - name: Allow user namespaces, which Ubuntu restricts
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - name: Build every package, and do a job with the archive, the wheel and the npm package
        run: cargo xtask installs archive clients
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          if-no-files-found: error
          path: |
            target/dist/*.tar.gz
            target/dist/*.deb
            target/dist/*.whl
            target/dist/*.tgz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum -- * | tee "$RUNNER_TEMP/SHA256SUMS"
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- * "$RUNNER_TEMP/SHA256SUMS"
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
