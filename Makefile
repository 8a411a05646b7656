VENV := .venv
BIN := $(VENV)/bin
LOCK := requirements.lock
UV_VERSION := 0.13.15
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
# As variables, the constraints also reach the environments in which pip builds.
INSTALL := PIP_CONSTRAINT=$(LOCK) PIP_BUILD_CONSTRAINT=$(LOCK) $(PIP) --editable
# The eBPF object is compiled by the install, so a change to its source calls for another.
PROJECT := pyproject.toml $(LOCK) hatch_build.py $(wildcard agent/tfcoroner/sources/ebpf/*.[ch])
FUZZ_SECONDS := 600
IN_PARALLEL := --numprocesses=logical --maxprocesses=4 --dist=worksteal

.PHONY: run demo check lint test-pure test test-guest test-matrix test-full bench fuzz deb dist lock lock-runtime

$(BIN)/pip:
	scripts/make-venv $(VENV)

# The demo needs no system package, and so no privileges.
$(VENV)/.demo: $(PROJECT) | $(BIN)/pip
	$(INSTALL) '.[demo]'
	touch $@

$(VENV)/.run: $(PROJECT) | $(BIN)/pip
	scripts/need-packages python3-dev gcc libc6-dev pkg-config libsystemd-dev 'libbpf1?'
	$(INSTALL) '.[journal]'
	touch $@

$(VENV)/.check: $(PROJECT) | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/.demo

$(VENV)/.dev: $(PROJECT) | $(BIN)/pip
	scripts/need-packages python3-dev gcc libc6-dev pkg-config libsystemd-dev 'libbpf1?' \
		curl elfutils git jq openssl procps systemd tmux util-linux
	$(INSTALL) '.[dev,journal]'
	touch $@ $(VENV)/.run $(VENV)/.demo $(VENV)/.check

$(VENV)/.full: $(VENV)/.dev
	$(INSTALL) '.[full]'
	touch $@

run: $(VENV)/.run
	$(BIN)/tfcoroner watch $(ARGS)

demo: $(VENV)/.demo
	$(BIN)/python -m scripts.demo

check: $(VENV)/.check
	@$(MAKE) --no-print-directory --jobs=2 --output-sync=target lint test-pure

lint: $(VENV)/.check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-pure: $(VENV)/.check
	$(BIN)/pytest --quiet --pure $(IN_PARALLEL) $(ARGS)

test: $(VENV)/.dev lint
	$(BIN)/pytest $(IN_PARALLEL) $(ARGS)

test-guest: $(VENV)/.dev
	scripts/need-packages qemu-system-x86 mmdebstrap e2fsprogs
	$(BIN)/pytest -m 'guest and not full' $(ARGS)

test-matrix: $(VENV)/.dev
	scripts/need-packages qemu-system-x86 qemu-system-arm mmdebstrap e2fsprogs rpm
	$(BIN)/pytest -m matrix $(ARGS)

test-full: $(VENV)/.full
	scripts/need-packages qemu-system-x86 mmdebstrap e2fsprogs iproute2
	$(BIN)/pytest -m full --numprocesses=2 --dist=loadgroup $(ARGS)

bench: $(VENV)/.dev
	scripts/need-packages qemu-system-x86 mmdebstrap e2fsprogs
	$(BIN)/python -m bench $(ARGS)

fuzz: $(VENV)/.dev
	$(INSTALL) '.[fuzz]'
	for target in fuzz/*.py; do $(BIN)/python $$target -max_total_time=$(FUZZ_SECONDS) || exit; done

deb: $(VENV)/.dev
	$(BIN)/python packaging/builder --format=deb $(ARGS)

dist: $(VENV)/.dev
	scripts/need-packages rpm
	$(BIN)/python packaging/builder --architecture=all $(ARGS)

lock-runtime: $(VENV)/.check
	$(BIN)/python packaging/builder --renew-lock

# uv has a folder of its own, so that the lock can be renewed when the project cannot be installed.
$(VENV)/uv-$(UV_VERSION): | $(BIN)/pip
	$(PIP) --target $@ uv==$(UV_VERSION)

lock: | $(VENV)/uv-$(UV_VERSION)
	$|/bin/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--annotation-style line --custom-compile-command 'make lock' --output-file $(LOCK) $(ARGS)
