# The CPU backend is 10 to 16 times faster with SIMD, which Go 1.27 has as an experiment.
export GOTOOLCHAIN := go1.27.3
export GOEXPERIMENT := simd

TOOLS := $(CURDIR)/.tools
LINTER := $(TOOLS)/golangci-lint-2.15.0/golangci-lint
PYTHON_TOOLS := $(TOOLS)/python/bin
XLA_CPU := $(TOOLS)/xla/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so
PYTHON ?= python3
PYTHON_FILES = $(shell git ls-files '*.py')

.PHONY: build install train notebook test test-xla test-notebooks lint cross bench

build:
	go build -o bin/slm ./slm/cmd/slm

install:
	go install ./slm/cmd/slm

# For example: make train ARGS="--preset deltaslm-tiny"
train:
	go run ./slm/train $(ARGS)

notebook: build
	bin/slm notebook $(ARGS)

test:
	go test ./...

# Several GPUs and the cache of programs, on virtual devices of OpenXLA's CPU plugin, which pip fetches once.
test-xla: $(XLA_CPU)
	SLMLAB_TEST_XLA_CPU=$(XLA_CPU) go test -run OnXLA ./slm

# These need Python, Chromium, and a network for the first set-up. Go's cache of results cannot see what their cells import.
test-notebooks:
	go test -count=1 -tags notebooks -timeout 60m -p 1 ./kernel/... ./notebooks/...

lint: $(LINTER) $(PYTHON_TOOLS)/mypy
	go vet -tags notebooks ./...
	$(LINTER) run --build-tags notebooks ./...
	$(PYTHON_TOOLS)/ruff check $(PYTHON_FILES)
	$(PYTHON_TOOLS)/mypy $(PYTHON_FILES)

# The CPU-only build, for every system that it serves.
cross:
	for system in linux/amd64 darwin/arm64 windows/amd64; do \
		CGO_ENABLED=0 GOOS=$${system%/*} GOARCH=$${system#*/} go build ./... || exit 1; \
	done

# Needs PyTorch for the baseline.
bench: build
	$(PYTHON) peer/side_by_side.py --slm bin/slm $(ARGS)

$(LINTER):
	GOEXPERIMENT= GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

$(XLA_CPU): | $(PYTHON_TOOLS)/mypy
	$(PYTHON_TOOLS)/pip install --quiet --no-deps --target $(TOOLS)/xla xla-cpu-pjrt==0.0.1

$(PYTHON_TOOLS)/mypy:
	$(PYTHON) -m venv $(TOOLS)/python
	$(PYTHON_TOOLS)/pip install --quiet ruff==0.17.8 mypy==2.5.0
