MODULE  := github.com/gorun/gorun
# Without a .git of our own, git would describe whichever repository the sources were unpacked in.
VERSION ?= $(shell test -e .git && git describe --tags --always --dirty 2>/dev/null || echo devel)
# go-nvml leaves NVML's symbols undefined until the library is loaded, so they must bind lazily.
LINK    := -X $(MODULE)/internal/version.release=$(VERSION) \
           -X $(MODULE)/launcher.companion=../lib/gorun/rank-supervisor -extldflags=-Wl,-z,lazy
TREE    :=
STRIP   :=
export CGO_ENABLED := 1
export CGO_CFLAGS  ?= -O2 -g -Wno-deprecated-declarations

.PHONY: dist examples fixtures build run test test-python test-install test-peers test-sanitizers test-gpu gpu-kit bench format lint check-headers generate records clean

# The tag leaves out a Markdown renderer, whose start-up every launch would pay.
build: ## bin/gorun, with its supervisor and C libraries in lib/gorun
	go build -trimpath -tags urfave_cli_no_docs -ldflags '$(STRIP) $(LINK)' -o $(TREE)bin/gorun ./cmd/gorun
	go build -trimpath -ldflags '$(STRIP)' -o $(TREE)lib/gorun/rank-supervisor ./cmd/rank-supervisor
	$(TREE)bin/gorun __libraries $(TREE)lib/gorun

dist: ## a tarball and a .deb in dist; needs readelf and dpkg-deb. SYSROOT=DIR links against the glibc there.
	rm -rf build/dist
	$(MAKE) build TREE=build/dist/ STRIP='-s -w' $(if $(SYSROOT),CC='$(CC) --sysroot=$(SYSROOT) -B$(SYSROOT)/usr/lib64')
	packaging/dist build/dist dist

run: build ## the main job
	bin/gorun --nproc 8 combined --interposer optimized

test: build fixtures ## all that needs neither a GPU nor another launcher
	GORUN_KIT_BUILT=1 go test -trimpath -count=1 -p 1 ./...
	go test -trimpath -count=1 -race -short ./launcher ./rendezvous

test-peers: build ## needs PyTorch, MPICH, Open MPI, Slurm, iproute2 and root
	GORUN_KIT_BUILT=1 go test -trimpath -count=1 -tags peers ./tests/peers
	go test -C tests/kubernetes -trimpath -count=1

PYTHON_EXEC ?= python3
test-python: build ## the Python SDK; needs grpcio, protobuf and PyTorch
	GORUN='$(CURDIR)/bin/gorun' PYTHONPATH='$(CURDIR)/plugins/python/src' '$(PYTHON_EXEC)' -m unittest discover -s plugins/python/tests
	GORUN_KIT_BUILT=1 PYTHON_EXEC='$(PYTHON_EXEC)' go test -trimpath -count=1 -tags python -run Python ./tests/compat

test-install: build ## each way of installing, new plugins, the examples and the manual's commands, outside the checkout
	PYTHON_EXEC='$(PYTHON_EXEC)' go test -trimpath -count=1 -timeout 20m -tags install ./tests/install

test-sanitizers: build fixtures ## the C libraries under the address, undefined-behaviour and thread sanitizers
	GORUN_KIT_BUILT=1 GORUN_SANITIZE=1 go test -trimpath -count=1 -run Sanitizers ./tests/interposer

check-headers: ## our CUDA, NVML and CUPTI declarations against NVIDIA's, in CUDA_HOME's include and lib/stubs
	@mkdir -p build/headers
	grep -ohE '\b(CU|NVML)[A-Z0-9_]* =' native/cuda/cuda_types.h native/cuda/nvml_functions.h | \
		sed 's/\(.*\) =/VALUE(\1)/' > build/headers/constants.h
	for side in OURS NVIDIA; do \
		$(CC) -D$$side -DCONSTANTS='<constants.h>' -Ibuild/headers -isystem '$(CUDA_HOME)/include' \
			-o build/headers/$$side tests/fixtures/declarations.c -ldl && \
		LD_LIBRARY_PATH='$(CUDA_HOME)/lib/stubs' build/headers/$$side > build/headers/$$side.txt || exit; done
	diff build/headers/OURS.txt build/headers/NVIDIA.txt
	$(CC) $(C_WARNINGS) -isystem '$(CUDA_HOME)/include' -fsyntax-only tests/fixtures/cupti_records.c

test-gpu: gpu-kit ## needs a GPU, PyTorch with NCCL, grpcio, HAMI_LIB and HAMI_OLD_LIB
	build/gpu-kit/gpu.test -test.v -test.timeout 30m

DEVICE ?= cpu
bench: build fixtures ## DEVICE=cuda for the GPU's; ONLY=NAME for one
	GORUN_KIT_BUILT=1 go run -trimpath ./bench $(DEVICE) $(ONLY)

C_WARNINGS := -Wall -Wextra -Wshadow -Wno-unused-parameter -Werror
# With our flag, golangci-lint finds the packages in the build cache and does not compile them again.
# But cgo's output and the linter's own cache name files by their full paths, which may be those of a checkout
# that is gone. So each checkout has a linter's cache of its own, and a harmless flag that keys its cgo packages.
CHECKOUT    = $(firstword $(shell pwd -P | cksum))
GOLANGCI    = GOFLAGS="$$(go env GOFLAGS) -trimpath -gcflags=$(MODULE)/native/...=-D=/$(CHECKOUT)" \
              GOLANGCI_LINT_CACHE='$(CURDIR)/build/lint-$(CHECKOUT)' golangci-lint run
C_SOURCES   = $(shell find native tests examples -name '*.[ch]')

format: ## rewrites the sources as lint wants them
	golangci-lint fmt
	clang-format -i $(C_SOURCES)
	ruff format

lint: ## needs golangci-lint, clang-format, ruff, mypy and MPICH
	clang-format --dry-run --Werror $(C_SOURCES)
	go vet -trimpath -tags gpu,peers,install,python ./...
	$(GOLANGCI)
	for module in examples/go-workload tests/kubernetes; do (cd $$module && $(GOLANGCI)) || exit; done
	for file in $$(find native tests/fixtures examples -name '*.c' ! -name cupti_records.c); do $(CC) -Inative -O2 -D_GNU_SOURCE $(C_WARNINGS) -c -o /dev/null $$file || exit; done
	mpicc.mpich $(C_WARNINGS) -c -o /dev/null tests/peers/testdata/allreduce.c
	ruff check && ruff format --check
	mypy

# Every Python runtime from 4.21 on accepts what protoc 3.21 writes; a later protoc would demand its own version.
generate: ## needs buf, protoc 3.21 and clang. PTX 6.4 for sm_75 runs on a T4 and all that came after.
	cd plugins/pluginpb && buf generate
	protoc -Igorun=plugins/pluginpb --python_out=plugins/python/src --pyi_out=plugins/python/src gorun/plugin.proto
	for source in native/kernels/*.c; do clang -x cuda --cuda-device-only -nocudainc -nocudalib --cuda-gpu-arch=sm_75 \
		-Xclang -target-feature -Xclang +ptx64 -O3 -S -o $${source%.c}.ptx $$source || exit; done

records: build fixtures ## adds what is new to plugins/api.txt, and lists the CPU driver's symbols in docs/cpu-driver.md
	GORUN_KIT_BUILT=1 go test -trimpath -count=1 ./tests/records -update

# C programs and libraries for the tests and benchmarks.
FIXTURE_FLAGS := -std=gnu11 -O3 -g -D_GNU_SOURCE -pthread
SHARED_FLAGS  := -fPIC -shared -fvisibility=hidden -Wl,-Bsymbolic
HEADERS       := $(wildcard native/*/*.h tests/fixtures/*.h)
FIXTURES      := $(addprefix build/fixtures/,saboteur.so inert.so broken_driver.so bare_loop misfit limits)

fixtures: $(FIXTURES)

build/fixtures/saboteur.so: native/hook/hook.c
build/fixtures/%.so: tests/fixtures/%.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(FIXTURE_FLAGS) $(SHARED_FLAGS) -o $@ $(filter %.c,$^) -ldl

build/fixtures/limits: $(wildcard tests/fixtures/limits/*) $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(FIXTURE_FLAGS) -rdynamic -o $@ $(filter %.c,$^) -ldl

.PHONY: build/fixtures/misfit
build/fixtures/misfit:
	go build -trimpath -o $@ ./tests/fixtures/misfit

build/fixtures/bare_loop: native/kernels/rvq.c
build/fixtures/%: tests/fixtures/%.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(FIXTURE_FLAGS) -o $@ $< -ldl -lm

examples: ## the example plugins that need building, in build/plugins
	go build -C examples/go-workload -trimpath -o ../../build/plugins/gorun-workload-primes
	go build -trimpath -o build/plugins/gorun-interposer-count-calls ./examples/count-calls
	$(CC) $(FIXTURE_FLAGS) $(SHARED_FLAGS) -Inative -o build/plugins/libcount-calls.so examples/count-calls/library/count.c native/hook/hook.c -ldl

gpu-kit: STRIP := -s -w
gpu-kit: build fixtures ## build/gpu-kit: the GPU tests and benchmarks, for a machine without Go
	rm -rf build/gpu-kit && mkdir -p build/gpu-kit
	cp -r --parents bin lib build/fixtures examples plugins/python/src native/kernels/rvq.ptx tests/gpu/testdata build/gpu-kit
	rm build/gpu-kit/build/fixtures/misfit
	go test -trimpath -c -tags gpu -ldflags '-s -w' -o build/gpu-kit/gpu.test ./tests/gpu
	go build -trimpath -ldflags '-s -w' -o build/gpu-kit/bench ./bench

clean:
	rm -rf bin lib build dist
