# `make` builds gorun. `make help` lists the other targets, and CONTRIBUTING.md says what each needs.

MODULE := github.com/gorun/gorun

# Without a .git of our own, git would describe whichever repository the sources were unpacked in.
VERSION ?= $(shell test -e .git && git describe --tags --always --dirty 2>/dev/null || echo devel)

PYTHON_EXEC ?= python3

export CGO_ENABLED := 1
export CGO_CFLAGS  ?= -O2 -g -Wno-deprecated-declarations

# ---- Building ----

# The prefix of bin and lib, with its final slash.
TREE :=
# The linker's flags for a smaller binary.
STRIP :=
# go-nvml leaves NVML's symbols undefined until the library is loaded, so they must bind lazily.
LINK := -X $(MODULE)/internal/version.release=$(VERSION) \
        -X $(MODULE)/launcher/internal/headstart.Companion=../lib/gorun/rank-supervisor \
        -extldflags=-Wl,-z,lazy

.PHONY: build run examples dist libvgpu clean help

# The tags leave out a Markdown renderer and gRPC's debug pages, which would slow the start of every launch.
build: ## bin/gorun, with its supervisor and C libraries in lib/gorun
	go build -trimpath -tags urfave_cli_no_docs,grpcnotrace -ldflags '$(STRIP) $(LINK)' -o $(TREE)bin/gorun ./cmd/gorun
	go build -trimpath -ldflags '$(STRIP)' -o $(TREE)lib/gorun/rank-supervisor ./cmd/rank-supervisor
	$(TREE)bin/gorun __libraries $(TREE)lib/gorun

run: build ## the main job
	bin/gorun --nproc 8 combined --interposer optimized

examples: ## the example plugins that need building, in build/plugins
	go build -C examples/go-workload -trimpath -o ../../build/plugins/gorun-workload-primes
	go build -trimpath -o build/plugins/gorun-interposer-count-calls ./examples/count-calls
	$(CC) $(FIXTURE_FLAGS) $(SHARED_FLAGS) -Inative -o build/plugins/libcount-calls.so \
		examples/count-calls/library/count.c native/hook/hook.c -ldl

SYSROOT_CC = CC='$(CC) --sysroot=$(SYSROOT) -B$(SYSROOT)/usr/lib64'

dist: ## a tarball and a .deb in dist; needs readelf and dpkg-deb. SYSROOT=DIR links against the glibc there
	rm -rf build/dist
	$(MAKE) build TREE=build/dist/ STRIP='-s -w' $(if $(SYSROOT),$(SYSROOT_CC))
	packaging/dist build/dist dist

# It is preloaded into every process of a container, and none could start if it needed a newer glibc than the image has.
libvgpu: build ## build/libvgpu.so: `optimized` for containers with glibc 2.17 or later. SYSROOT=DIR must hold glibc 2.28
	rm -rf build/libvgpu build/libvgpu.so
	$(if $(SYSROOT),$(SYSROOT_CC)) bin/gorun __libraries build/libvgpu
	@if readelf --version-info build/libvgpu/optimized/*.so | grep -E 'Name: GLIBC_2\.(1[89]|[2-9][0-9])'; then \
		echo 'make libvgpu: older containers lack these; build on RHEL 8, or pass SYSROOT=DIR with glibc 2.28' >&2; \
		exit 1; \
	fi
	cp build/libvgpu/optimized/libgorun-optimized.so build/libvgpu.so

clean: ## removes all that was built
	rm -rf bin lib build dist

help: ## this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-16s %s\n", $$1, $$2 }' Makefile

# ---- Programs and libraries for the tests and benchmarks ----

FIXTURE_FLAGS := -std=gnu11 -O3 -g -D_GNU_SOURCE -pthread
SHARED_FLAGS  := -fPIC -shared -fvisibility=hidden -Wl,-Bsymbolic
HEADERS       := $(shell find native tests/fixtures -name '*.h')
FIXTURES      := $(addprefix build/fixtures/,saboteur.so inert.so broken_driver.so fake_nccl.so bare_loop misfit limits nccl_job)

# Go decides for itself whether misfit is out of date.
.PHONY: fixtures build/fixtures/misfit

fixtures: $(FIXTURES) ## the tests' programs and libraries, in build/fixtures

build/fixtures/saboteur.so: native/hook/hook.c
build/fixtures/%.so: tests/fixtures/%.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(FIXTURE_FLAGS) $(SHARED_FLAGS) -o $@ $(filter %.c,$^) -ldl

build/fixtures/limits: $(wildcard tests/fixtures/limits/*) $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(FIXTURE_FLAGS) -rdynamic -o $@ $(filter %.c,$^) -ldl

build/fixtures/misfit:
	go build -trimpath -o $@ ./tests/fixtures/misfit

build/fixtures/bare_loop: native/kernels/rvq.c
build/fixtures/%: tests/fixtures/%.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(FIXTURE_FLAGS) -o $@ $< -ldl -lm

# ---- Tests ----

# `make lint` runs go vet.
TEST_FLAGS := -trimpath -count=1 -timeout 20m -vet=off
# The variable tells tests/kit that make has just built gorun and the fixtures.
GO_TEST := GORUN_KIT_BUILT=1 go test $(TEST_FLAGS)

# Every package but those in tests, which only run the built gorun. tests/race runs a gorun built with -race.
UNIT_PACKAGES = $(shell go list ./... | grep -v '^$(MODULE)/tests/')

.PHONY: test test-python test-install test-peers test-sanitizers test-gpu

# The packages in tests go one at a time, since each starts enough jobs to fill the machine.
# By default the race detector makes every process sleep for a second as it exits.
test: build fixtures ## all that needs neither a GPU nor another launcher, and again with the race detector
	$(GO_TEST) $(UNIT_PACKAGES)
	$(GO_TEST) -p 1 ./tests/...
	GORACE=atexit_sleep_ms=0 $(GO_TEST) -race -short $(UNIT_PACKAGES)

test-python: build ## the Python SDK; needs grpcio, protobuf and PyTorch
	GORUN='$(CURDIR)/bin/gorun' PYTHONPATH='$(CURDIR)/plugins/python/src' \
		'$(PYTHON_EXEC)' -m unittest discover -s plugins/python/tests
	PYTHON_EXEC='$(PYTHON_EXEC)' $(GO_TEST) -tags python -run Python ./tests/compat

test-install: build ## each way of installing, new plugins, the examples and the manual's commands
	PYTHON_EXEC='$(PYTHON_EXEC)' go test $(TEST_FLAGS) -tags install ./tests/install

test-peers: build ## needs PyTorch, MPICH, Open MPI, Slurm, OpenSSH, iproute2, Prometheus, systemd, bubblewrap and root
	$(GO_TEST) -tags peers ./tests/peers
	$(GO_TEST) -tags peers -run 'Prom|Systemd|Pod|Terminal' ./tests/tenants
	go test -C tests/kubernetes $(TEST_FLAGS)

test-sanitizers: build fixtures ## the C libraries under the address, undefined-behaviour and thread sanitizers
	GORUN_SANITIZE=1 $(GO_TEST) -run Sanitizers ./tests/interposer

test-gpu: gpu-kit ## needs a GPU, PyTorch with NCCL, grpcio, HAMI_LIB and HAMI_OLD_LIB
	build/gpu-kit/gpu.test -test.v -test.timeout 30m

# ---- Benchmarks, and the kit for a GPU machine ----

DEVICE ?= cpu

.PHONY: bench gpu-kit

bench: build fixtures ## DEVICE=cuda for the GPU; ONLY=NAME for one; AGAINST=DIR beside the build in DIR
	GORUN_KIT_BUILT=1 go run -trimpath ./bench $(if $(AGAINST),-against '$(AGAINST)') $(DEVICE) $(ONLY)

KIT_FILES := bin lib build/fixtures examples plugins/python/src native/kernels/rvq.ptx tests/gpu/testdata \
             tests/peers/testdata

# The other build is stripped as ours is, so that the two start alike.
gpu-kit: STRIP := -s -w
gpu-kit: build fixtures ## build/gpu-kit: the GPU tests and bench, for a machine without Go; AGAINST=DIR adds that build
	rm -rf build/gpu-kit
	mkdir -p build/gpu-kit
	cp -r --parents $(KIT_FILES) build/gpu-kit
	rm build/gpu-kit/build/fixtures/misfit
	go test -trimpath -c -tags gpu -ldflags '-s -w' -o build/gpu-kit/gpu.test ./tests/gpu
	go build -trimpath -ldflags '-s -w' -o build/gpu-kit/bench ./bench
ifdef AGAINST
	mkdir build/gpu-kit/other
	cp -r '$(AGAINST)/bin' '$(AGAINST)/lib' build/gpu-kit/other
	strip build/gpu-kit/other/bin/gorun build/gpu-kit/other/lib/gorun/rank-supervisor
endif

# ---- Formatting and linting ----

C_WARNINGS := -Wall -Wextra -Wshadow -Wno-unused-parameter -Werror
C_SOURCES   = $(shell find native tests examples -name '*.[ch]')
# cupti_records.c needs NVIDIA's headers, so check-headers compiles it.
C_UNITS     = $(shell find native tests/fixtures examples -name '*.c' ! -name cupti_records.c)

# With -trimpath, go vet and golangci-lint find the packages in Go's build cache and do not compile them again. But
# cgo's output and golangci-lint's own cache name files by full paths, which may be those of a checkout that is gone.
# So each checkout has its own linter cache, and a harmless flag that keeps its cgo packages apart in Go's.
CHECKOUT   = $(firstword $(shell pwd -P | cksum))
LINT_FLAGS = GOFLAGS="$$(go env GOFLAGS) -trimpath -gcflags=$(MODULE)/native/...=-D=/$(CHECKOUT)"
GOLANGCI   = $(LINT_FLAGS) GOLANGCI_LINT_CACHE='$(CURDIR)/build/lint-$(CHECKOUT)' golangci-lint run

.PHONY: format lint check-headers

format: ## rewrites the sources as lint wants them
	golangci-lint fmt
	clang-format -i $(C_SOURCES)
	ruff format

lint: ## needs golangci-lint, clang-format, ruff, mypy and MPICH
	clang-format --dry-run --Werror $(C_SOURCES)
	$(LINT_FLAGS) go vet -tags gpu,peers,install,python ./...
	$(GOLANGCI)
	for module in examples/go-workload tests/kubernetes; do \
		(cd $$module && $(GOLANGCI)) || exit; \
	done
	for file in $(C_UNITS); do \
		$(CC) -Inative -O2 -D_GNU_SOURCE $(C_WARNINGS) -c -o /dev/null $$file || exit; \
	done
	mpicc.mpich $(C_WARNINGS) -c -o /dev/null tests/peers/testdata/allreduce.c
	ruff check
	ruff format --check
	mypy

# Every copy and memset since CUDA 3.2 has a per-thread twin. The scheduler must know them all.
COPY_FORMS := \bcuMem(cpy|set)\w*_pt(ds|sz)

# declarations.c prints sizes, offsets and constants. It is built once with our headers and once with NVIDIA's.
check-headers: ## our CUDA, NVML and CUPTI declarations against NVIDIA's, in CUDA_HOME's include and lib/stubs
	@mkdir -p build/headers
	grep -ohE '\b(CU|NVML)[A-Z0-9_]* =' native/cuda/cuda_types.h native/cuda/nvml_functions.h | \
		sed 's/\(.*\) =/VALUE(\1)/' > build/headers/constants.h
	for side in OURS NVIDIA; do \
		$(CC) -D$$side -DCONSTANTS='<constants.h>' -Ibuild/headers -isystem '$(CUDA_HOME)/include' \
			-o build/headers/$$side tests/fixtures/declarations.c -ldl || exit; \
		LD_LIBRARY_PATH='$(CUDA_HOME)/lib/stubs' build/headers/$$side > build/headers/$$side.txt || exit; \
	done
	$(CC) -E native/cuda/cuda_functions.h | grep -oE '$(COPY_FORMS)' | sort -u >> build/headers/OURS.txt
	nm -D '$(CUDA_HOME)/lib/stubs/libcuda.so' | grep -oE '$(COPY_FORMS)' | sort -u >> build/headers/NVIDIA.txt
	diff build/headers/OURS.txt build/headers/NVIDIA.txt
	$(CC) $(C_WARNINGS) -isystem '$(CUDA_HOME)/include' -fsyntax-only tests/fixtures/cupti_records.c

# ---- Generated files ----

# PTX 6.4 for sm_75 runs on a T4 and on every later GPU.
PTX_FLAGS := -x cuda --cuda-device-only -nocudainc -nocudalib --cuda-gpu-arch=sm_75 \
             -Xclang -target-feature -Xclang +ptx64 -O3 -S

.PHONY: generate records

# Every Python runtime from 4.21 on accepts what protoc 3.21 writes. A later protoc would demand its own version.
generate: ## the protobuf code and the PTX; needs buf, protoc 3.21 and clang
	cd plugins/pluginpb && buf generate
	protoc -Igorun=plugins/pluginpb --python_out=plugins/python/src --pyi_out=plugins/python/src gorun/plugin.proto
	for source in native/kernels/*.c native/ncclsim/kernel.c internal/plugindev/scaffold/templates/*/kernels/*.c; do \
		clang $(PTX_FLAGS) -Inative/cuda -o $${source%.c}.ptx $$source || exit; \
	done

records: build fixtures ## adds what is new to plugins/api.txt, and the CPU driver's symbols to docs/cpu-driver.md
	$(GO_TEST) ./tests/records -update
