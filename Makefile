# make sweep      build, and run the TH-versus-THC sweep; ARGS="--compare" passes options
# make test       build, and run the C++ and Python tests; those that need a GPU skip without one
#                 ARGS="--family mode" keeps the Python tests to one family
# make test-gpu   run the tests that need a GPU, and compute-sanitizer; fails if there is no GPU
#                 ARGS=--as-t4 makes a larger GPU stand in for a T4 in the Python tests
# make bench      run the Google Benchmark suite; ARGS="--benchmark_filter=..." chooses from it
# make build      build the library into thops/, so that `import thops` works in this folder
# make sanitize   run the C++ tests under AddressSanitizer and UBSan
#                 SANITIZE=QUICK keeps to the AVX2 kernels and the cheaper checks
# make fuzz       fuzz the language of fused programs for FUZZ_SECONDS; needs clang with libFuzzer
# make check-portability  compile samples for other compilers and machines; ARGS=--whole takes all
# make wheel      build the release wheels into dist/; ARGS="--cuda 13" builds one
# make check-release  run the checks that are too slow for CI; takes hours
# make clean      remove what was built

ifneq ($(if $(filter Windows_NT,$(OS)),Windows,$(shell uname -s)),Linux)
$(error thops supports only Linux, on x86-64 or 64-bit Arm. On Windows, use WSL 2)
endif

PYTHON ?= python3
BUILD ?= build
JOBS ?= $(shell nproc)
# The kernels have threads of their own, and the tests share one GPU, so more workers gain little.
WORKERS ?= $(shell echo $$(( $(JOBS) < 4 ? $(JOBS) : 4 )))
CMAKE_ARGS ?=
ARGS ?=
FUZZ_SECONDS ?= 60
SANITIZE ?= ON

# The environment is prepared before CMake runs, and needs no nvcc in this case.
ifneq ($(filter -DTHOPS_CUDA=OFF,$(CMAKE_ARGS)),)
export THOPS_CUDA = OFF
endif

VENV := $(abspath $(BUILD))/venv
IN_VENV := PATH="$(VENV)/bin:$$PATH"
PREPARE := $(PYTHON) tools/prepare_environment.py "$(VENV)"
CONFIGURE := $(IN_VENV) cmake -S . -G Ninja --log-level=WARNING \
  -C "$(VENV)/cuda.cmake" -DPython_EXECUTABLE="$(VENV)/bin/python" $(CMAKE_ARGS)
COMPILE := $(IN_VENV) cmake --build "$(BUILD)" --parallel $(JOBS) --target
RUN_TOOL := $(IN_VENV) PYTHONPATH="$(CURDIR):$(CURDIR)/build_backend" python
IN_PARALLEL := -n $(WORKERS) --dist worksteal
GPU_TESTS := "$(BUILD)/bin/thops_tests" --gtest_filter='*Gpu*' --gtest_brief=1
# racecheck is hundreds of times slower than a plain run, and the other tests reach the same kernels.
FOR_RACECHECK := *Gpu*:-*EveryOperation*:Edges.*

.PHONY: sweep test test-gpu bench build build-tests sanitize fuzz check-portability wheel \
  check-release clean
.NOTPARALLEL:

sweep: build
	"$(BUILD)/bin/th_thc" $(ARGS)

build:
	@$(PREPARE)
	@$(CONFIGURE) -B "$(BUILD)"
	@$(COMPILE) thops th_thc
	@$(IN_VENV) cmake --install "$(BUILD)" --prefix "$(CURDIR)/thops" --strip >/dev/null

build-tests: build
	@$(PREPARE) --tests
	@$(CONFIGURE) -B "$(BUILD)" -DTHOPS_BUILD_TESTS=ON
	@$(COMPILE) thops_tests

test: build-tests
	"$(BUILD)/bin/thops_tests" --gtest_brief=1
	@$(IN_VENV) python -m pytest -q $(IN_PARALLEL) $(ARGS)

test-gpu: build-tests
	@$(IN_VENV) python -m pytest -q $(IN_PARALLEL) -m gpu --require-gpu $(ARGS)
	$(GPU_TESTS)
	tools/compute_sanitizer.sh memcheck $(GPU_TESTS)
	tools/compute_sanitizer.sh racecheck $(GPU_TESTS) --gtest_filter='$(FOR_RACECHECK)'

bench: build
	@$(CONFIGURE) -B "$(BUILD)" -DTHOPS_BUILD_BENCHMARKS=ON
	@$(COMPILE) thops_benchmarks
	"$(BUILD)/bin/thops_benchmarks" $(or $(ARGS),--benchmark_filter=float32/normal)

sanitize: export THOPS_CUDA = OFF
sanitize:
	@$(PREPARE)
	@$(CONFIGURE) -B "$(BUILD)/sanitize" -DTHOPS_SANITIZE=$(SANITIZE) -DTHOPS_BUILD_TESTS=ON
	@$(IN_VENV) cmake --build "$(BUILD)/sanitize" --parallel $(JOBS) --target thops_tests
ifneq ($(SANITIZE),QUICK)
	ATEN_CPU_CAPABILITY=default "$(BUILD)/sanitize/bin/thops_tests" --gtest_brief=1
endif
	"$(BUILD)/sanitize/bin/thops_tests" --gtest_brief=1

fuzz:
	@mkdir -p "$(BUILD)/fuzz/corpus"
	clang++ -std=c++20 -O1 -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -Icsrc \
	  csrc/core/fusion/*.cpp tests/fuzz/program_fuzzer.cpp -o "$(BUILD)/fuzz/program_fuzzer"
	"$(BUILD)/fuzz/program_fuzzer" -max_total_time=$(FUZZ_SECONDS) -max_len=1000 -verbosity=0 \
	  -print_final_stats=1 -artifact_prefix="$(BUILD)/fuzz/" "$(BUILD)/fuzz/corpus" tests/fuzz/seeds

check-portability: build
	@$(RUN_TOOL) tools/check_instruction_sets.py "$(BUILD)"
	@$(RUN_TOOL) tools/check_compilers.py "$(BUILD)" $(ARGS)

wheel:
	@THOPS_CUDA=OFF $(PREPARE)
	@$(RUN_TOOL) tools/build_wheel.py "$(BUILD)/wheel" $(ARGS)

check-release: sanitize fuzz
	$(MAKE) test ARGS=--thorough
	$(MAKE) check-portability ARGS=--whole
	$(IN_VENV) tools/check_arm.sh "$(BUILD)/arm"
	tools/check_packaging.sh torch==2.11.0
	$(MAKE) wheel
	tools/check_wheel.sh dist/thops-*+cu13-*.whl

clean:
	rm -rf "$(BUILD)" thops/bin thops/include thops/lib thops.bindings
