# `make demo` and `make test` do all of their own set-up, given Rust.

RUNG := target/release/rung
TEST := cargo test --locked --workspace --no-fail-fast
PROFILE := wasm-runtimes/python/profile
LINTERS := target/linters/bin
PYTHON_SOURCE := guest/python wasm-runtimes/python $(wildcard wasm-runtimes/packages/*/rung_*) \
	bench/src cli/src environment examples tests/conformance \
	scripts sdk/python/src server/e2b/guest tiers/linux/src
# Their files share names, so mypy takes them one at a time.
PACKAGE_RECIPES := $(sort $(dir $(wildcard wasm-runtimes/packages/*/recipe/*.py)))
SHELL_RECIPES := $(sort $(dir $(wildcard wasm-runtimes/shell/*/recipe/*.py)))

.PHONY: demo check test end-to-end-tests other-tests test-kvm test-packs test-pack-suites \
	test-upgrade python-profile lint style bench peers conformance dist test-dist data-pack build packages

# These neither build the data pack nor use one that is there.
demo check test test-kvm test-upgrade conformance: export RUNG_DATA_PACK := 0

demo: build
	@$(RUNG) setup
	@printf '\n1. A CSV analysis with the standard library\n'
	$(RUNG) run --verbose --file examples/sales.csv examples/revenue.py
	@printf '\n2. A job that installs a native extension\n'
	$(RUNG) run --verbose --file examples/sales.csv --pip xxhash examples/fingerprint.py
	@printf '\n3. A shell pipeline, on real bash and GNU tools in wasm\n'
	$(RUNG) exec --verbose --file examples/sales.csv -- bash -c 'tail -n +2 sales.csv | cut -d, -f3 | sort | uniq -c'

# The quick loop: the unit tests, and the end-to-end tests that need only the wasm tier.
check: packages
	$(TEST) --lib --bins
	$(TEST) --test e2e wasm::

# Cargo runs one test program at a time, and several of them keep only one processor busy.
test: packages
	$(TEST) --no-run
	@$(MAKE) --no-print-directory --jobs=2 --keep-going end-to-end-tests other-tests

end-to-end-tests:
	$(TEST) --test 'e*'

other-tests:
	$(TEST) --lib --bins --test '[!e]*'
	$(TEST) --doc

# The only target that opens this host's /dev/kvm in a test.
test-kvm: packages
	RUNG_TEST_KVM=1 $(TEST) --test e2e

# The data pack takes too long to build for `make test`.
test-packs: data-pack
	python3 tests/packs/check.py $(RUNG)
	python3 tests/packs/scenarios.py $(RUNG)

test-pack-suites: data-pack
	python3 tests/packs/suite.py $(RUNG) target/suites pandas --share 0.35 --jobs 2
	python3 tests/packs/suite.py $(RUNG) target/suites matplotlib --share 0.5 --jobs 2

data-pack: build
	$(RUNG) setup --tier process
	$(RUNG) setup --tier wasm --data-pack

# To spare the released commit's build and set-up, name a program and a cache that you have kept.
RELEASE := ed15d37
RELEASED ?= target/released/target/release/rung
RUNG_RELEASED_HOME ?= $(CURDIR)/target/released/cache
test-upgrade: export RUNG_RELEASED_HOME := $(RUNG_RELEASED_HOME)
test-upgrade: export RUNG_EMULATE := 1
test-upgrade: build $(RELEASED)
	RUNG_HOME=$(RUNG_RELEASED_HOME) $(RELEASED) setup
	$(RUNG) setup
	python3 tests/upgrade/check.py $(RELEASED) $(RUNG)

target/released/target/release/rung: | packages
	mkdir -p target/released
	git archive $(RELEASE) | tar -x -C target/released
	cd target/released && cargo build --locked --release --target-dir target

python-profile: export RUNG_HOME := $(CURDIR)/target/profile-cache
python-profile: export RUNG_RECORD_PROFILE := 1
python-profile: build
	$(RUNG) run --tier wasm --timeout 10m --cpu-time 10m \
	    --file $(PROFILE)/training.py $(PROFILE)/record.py > target/counts.txt
	mv target/counts.txt $(PROFILE)

lint: style
	cargo clippy --locked --workspace --all-targets -- -D warnings

style: packages $(LINTERS)/mypy
	cargo fmt --all --check
	$(LINTERS)/ruff format --check
	$(LINTERS)/ruff check
	$(LINTERS)/mypy $(PYTHON_SOURCE)
	$(LINTERS)/mypy $(wildcard tests/packs/*.py)
	$(LINTERS)/mypy tests/packs/runner
	for recipe in $(PACKAGE_RECIPES); do \
	    $(LINTERS)/mypy wasm-runtimes/packages/shared $$recipe || exit; \
	done
	$(LINTERS)/mypy $(wildcard tests/shell/*.py)
	@# ask_glibc.py has syntax that mypy parses only on Python 3.12 and later.
	for recipe in $(SHELL_RECIPES); do \
	    $(LINTERS)/mypy --exclude ask_glibc wasm-runtimes/shell/shared wasm-runtimes/shell/gnulib $$recipe || exit; \
	done

bench: data-pack peers
	$(RUNG) bench --all --native process --peers target/peers --out target/bench

peers: packages
	@sh bench/peers/install.sh target/peers

conformance: build
	$(RUNG) setup
	rm -rf target/conformance
	cargo run --locked --release -p rung-tests --bin conformance -- $(RUNG) target/conformance

# Static, so that it runs on any Linux. Only the last link differs from `make build`'s.
dist: packages
	cargo rustc --locked --release -p rung --bin rung -- -C target-feature=+crt-static
	python3 -m venv target/dist/tools
	target/dist/tools/bin/pip install --quiet wheel==0.45.1
	target/dist/tools/bin/python scripts/package.py $(RUNG) target/dist

test-dist: dist
	sh tests/dist/check.sh target/dist

build: packages
	cargo build --locked --release

packages:
	@sh scripts/install-packages.sh

$(LINTERS)/mypy: | packages
	python3 -m venv target/linters
	$(LINTERS)/pip install --quiet ruff==0.14.0 mypy==1.18.2 httpx packaging
