GOLANGCI_VERSION := 2.12.2
GOLANGCI := .cache/golangci-lint-$(GOLANGCI_VERSION)/bin/golangci-lint
MINIO_VERSION := 2025.01.20.14.49.07
MINIO := .cache/minio-$(MINIO_VERSION)/bin/minio
PROMTOOL := .cache/promtool/bin/promtool
LANCEDB42 := .cache/lancedb42/bin/python
LANCEDB40 := .cache/lancedb40/bin/python
# Programs written against this commit must keep compiling.
RELEASE := e83ef79
LINTERS := .cache/linters/bin
HATCHLING := .cache/wheels/bin/hatchling
DIST := dist

# The same for building, linting and testing, so that each package is compiled once.
# Debug information takes long to compile, and releases have none.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath -gcflags=all=-dwarf=false
# Arrow's Parquet reader imports these kernels, and hardly calls them. With inlining they are a sixth of a cold build.
export GOFLAGS += '-gcflags=github.com/apache/arrow-go/v18/arrow/compute/...=-l -dwarf=false'
# Spends memory to speed up the Go tools. It must not reach the binary, whose memory is measured.
FAST := GOGC=400

SUITES := test-lancedb42 test-go test-race test-lancedb40 test-lancedb38 test-api
CI_SUITES := test-bench test-slow lint test-ray test-s3-server test-alerts

# `make check` leaves out these Go tests, and runs these integration tests: the basics of each feature.
LONG_GO_PACKAGES := /internal/(expr|expr/charset|expr/regex|lance/file)$$
LONG_GO_TESTS := ^TestFaultsAtEvery
QUICK_TESTS := compatibility commands/test_once.py commands/test_status.py daemon/test_run.py \
	fills/test_recompute.py fills/test_failed_rows.py functions/test_functions.py \
	backfill/test_backfill_update.py indexes/test_zone_upkeep.py

.PHONY: build bin/s3test package wheels check check-go check-integration test test-all test-slow test-api test-go test-race test-integration test-lancedb42 test-lancedb40 test-lancedb38 test-latest test-bench test-ray test-s3-server test-sql-long fuzz torture lint lint-go lint-python bench bench-ray judges system-tools tools

build:
	$(FAST) go build -ldflags=-s -o bin/lancekeeper ./cmd/lancekeeper

# gofakes3, for the tests and benchmarks in Python.
bin/s3test:
	$(FAST) go build -o $@ ./internal/store/s3test/serve

# For example: make package GOARCH=arm64
package:
	packaging/build.sh $(DIST)

# The sdist, and a wheel for each platform. For example: make wheels PLATFORMS=linux/amd64
PLATFORMS := linux/amd64 linux/arm64 darwin/arm64
wheels:
	@python3 scripts/make_venv.py wheels >/dev/null
	$(HATCHLING) build -d $(DIST) -t sdist
	for platform in $(PLATFORMS); do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(FAST) $(HATCHLING) build -d $(DIST) -t wheel || exit; \
	done

# Runs the targets that follow it in the order given, so the longest go first. It takes the
# prerequisites below as done. There is one job more than two cores, since tests also wait.
SIDE_BY_SIDE := --no-print-directory --jobs=3 --keep-going --output-sync=target -o build -o bin/s3test -o judges -o system-tools

check: build bin/s3test judges system-tools
	$(MAKE) $(SIDE_BY_SIDE) check-go check-integration test-api

test: build bin/s3test judges system-tools
	$(MAKE) $(SIDE_BY_SIDE) $(SUITES)

# .ci/run calls this.
test-all: build bin/s3test tools
	$(MAKE) $(SIDE_BY_SIDE) $(SUITES) $(CI_SUITES)

# Go runs again only the tests of packages that a change can affect.
check-go: judges system-tools
	$(FAST) go test -vet=off -skip '$(LONG_GO_TESTS)' $(GO_TEST_ARGS) $$(go list ./... | grep -vE '$(LONG_GO_PACKAGES)')

check-integration: build bin/s3test judges
	$(LANCEDB42) -m pytest $(addprefix integration/,$(QUICK_TESTS)) $(PYTEST_ARGS)

# `make lint` runs all of go vet.
test-go: judges system-tools
	$(FAST) go test -vet=off $(GO_TEST_ARGS) ./...

test-api:
	$(FAST) go -C tools/apidiff test .
	$(FAST) go -C tools/apidiff run . "$(CURDIR)" $(RELEASE)

test-race: judges system-tools
	scripts/race.sh

# For example: make test-integration PYTEST_ARGS='-k recompute'
test-integration: test-lancedb42 test-lancedb40 test-lancedb38

test-lancedb42: PROCESSES := -n 3
test-lancedb42 test-lancedb40 test-lancedb38: test-%: build bin/s3test judges system-tools
	.cache/$*/bin/python -m pytest $(PROCESSES) $(PYTEST_ARGS)

# In one process, so that the packages are built once.
test-slow: build judges system-tools
	$(LANCEDB42) -m pytest -m slow $(PYTEST_ARGS)

# The main suite under the newest LanceDB and pylance. CI leaves it out, as its result can change any day.
test-latest: build bin/s3test judges system-tools
	rm -rf .cache/latest
	python3 scripts/make_venv.py latest >/dev/null
	.cache/latest/bin/python -c 'import lance, lancedb; print("LanceDB", lancedb.__version__, "pylance", lance.__version__)'
	.cache/latest/bin/python -m pytest -n 3 -m "" $(PYTEST_ARGS)

test-bench: build bin/s3test judges
	PYTHONPATH=integration $(LANCEDB40) -m pytest bench $(PYTEST_ARGS)

test-ray: build bin/s3test
	@python3 scripts/make_venv.py lancedb42 lancedb40 ray >/dev/null
	scripts/loopback_only.sh $(LANCEDB42) -m pytest integration/on_ray $(PYTEST_ARGS)

# The S3 tests again, with MinIO in place of gofakes3. Go builds outside the namespace, as it may download.
test-s3-server: export S3TEST_MINIO := $(CURDIR)/$(MINIO)
test-s3-server: build bin/s3test $(MINIO)
	@python3 scripts/make_venv.py lancedb42 lancedb40 >/dev/null
	$(FAST) go test -vet=off -count=1 -exec "$(CURDIR)/scripts/loopback_only.sh" -run MinIO ./internal/store
	scripts/loopback_only.sh $(LANCEDB42) -m pytest integration/storage/test_s3.py $(PYTEST_ARGS)

$(MINIO):
	micromamba create -q -y -p "$(CURDIR)/$(@D:/bin=)" --override-channels -c conda-forge minio-server=$(MINIO_VERSION)

.PHONY: test-alerts
test-alerts: $(PROMTOOL)
	$(PROMTOOL) check rules prometheus/alerts.yaml
	$(PROMTOOL) test rules prometheus/alerts_test.yaml

$(PROMTOOL):
	scripts/promtool.sh $@

# For example: make test-sql-long SQL_ARGS='-seed 7 -family json'
test-sql-long: judges
	go test ./internal/expr -timeout 0 -expressions 20000 -floats 200000 -characters 0x10ffff -seed 2 $(SQL_ARGS)
	go test ./internal/expr/regex -timeout 0 -patterns 20000 -seed 2
	go test ./internal/expr/charset -properties 1000
	go test ./internal/expr/libm -tags long

# The tests run each target's seeds. For example: make fuzz FUZZ='Seed|Manifest' FUZZ_TIME=10m
FUZZ := .
FUZZ_TIME := 30s
fuzz: judges
	scripts/fuzz.sh '$(FUZZ_TIME)' '$(FUZZ)' $(FUZZ_ARGS)

# For example: make torture TORTURE_ARGS='--seed 7 --operations 500'
torture: build bin/s3test judges
	PYTHONPATH=integration $(LANCEDB42) -m histories $(TORTURE_ARGS)

# For example: make long-run LONG_RUN_ARGS='--operations 2000 --seed 3'
.PHONY: long-run long-run-s3
long-run: build judges
	PYTHONPATH=integration $(LANCEDB42) -m longrun $(LONG_RUN_ARGS)

long-run-s3: export S3TEST_MINIO := $(CURDIR)/$(MINIO)
long-run-s3: build bin/s3test judges $(MINIO)
	PYTHONPATH=integration scripts/loopback_only.sh $(LANCEDB42) -m longrun --s3 --operations 2000 $(LONG_RUN_ARGS)

lint: lint-go lint-python

# The cache holds findings under the paths of the checkout that filled it, and exclusions fail in any other.
lint-go: export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/golangci-lint-cache$(CURDIR)
lint-go: $(GOLANGCI)
	$(FAST) $(GOLANGCI) run --allow-parallel-runners ./...
	$(FAST) go vet ./...
	$(FAST) go -C tools/apidiff vet .

lint-python:
	@python3 scripts/make_venv.py linters lancedb40 >/dev/null
	$(LINTERS)/ruff check .
	$(LINTERS)/ruff format --check .
	$(LINTERS)/mypy --python-executable $(LANCEDB40)
	$(LINTERS)/mypy --python-version 3.10 python

# For example: make bench BENCH_ARGS='--runs 7'
bench: build bin/s3test
	@python3 scripts/make_venv.py lancedb40 lancedb42 >/dev/null
	PYTHONPATH=integration $(LANCEDB40) -m bench $(BENCH_ARGS)

bench-ray: build
	@python3 scripts/make_venv.py lancedb40 ray >/dev/null
	PYTHONPATH=integration scripts/loopback_only.sh $(LANCEDB40) -m bench.cluster $(BENCH_ARGS)

tools: judges system-tools $(GOLANGCI) $(MINIO) $(PROMTOOL)
	@python3 scripts/make_venv.py linters ray wheels frames registry browser >/dev/null

judges:
	@python3 scripts/make_venv.py lancedb42 lancedb40 lancedb38 >/dev/null

system-tools:
	@packaging/system-tools.sh

# Building it takes minutes, so conda-forge's binary comes first.
$(GOLANGCI):
	micromamba create -q -y -p "$(CURDIR)/$(@D:/bin=)" -c conda-forge golangci-lint=$(GOLANGCI_VERSION) || \
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_VERSION)
