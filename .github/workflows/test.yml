name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      CARGO_INCREMENTAL: 0
      CARGO_PROFILE_DEV_DEBUG: 0
    steps:
      - uses: actions/checkout@v4
      - name: Prepare the runner
        run: |
          rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
          rustup default 1.95
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
      - name: Run the VM tests on hardware KVM
        run: |
          if [ ! -e /dev/kvm ]; then
            echo "::warning::This runner has no KVM, so the monitor ran only in the lab."
            exit
          fi
          sudo setfacl -m "u:$USER:rw" /dev/kvm
          make test-kvm

  packs:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      CARGO_INCREMENTAL: 0
    steps:
      - uses: actions/checkout@v4
      - name: Prepare the runner
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make test-packs
