# Every target first installs what it needs (scripts/setup).

PREFIX ?= /usr/local
CARGO_TARGET_DIR ?= target
# Where `install` and `package` take the product from. Any other directory is used as it is.
BINARIES ?= $(CARGO_TARGET_DIR)/release
BUILT := $(if $(filter file,$(origin BINARIES)),build)
# Unless BINARIES is given, `package` has a build of its own, against this glibc.
SYSROOT ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rocr-debug-agent/glibc-2.28/x86_64-conda-linux-gnu/sysroot
PACKAGED := $(if $(BUILT),$(CARGO_TARGET_DIR)/x86_64-unknown-linux-gnu/release,$(BINARIES))

.PHONY: accuracy bench build conformance demo test test-full test-cargo-install test-hardware \
	test-field test-packages test-pytorch lint install package stress

build:
	@scripts/setup build
	cargo build --locked --release --workspace --no-default-features

demo:
	@scripts/setup demo
	cargo build --locked --workspace
	@scripts/demo "$(CARGO_TARGET_DIR)/debug"

test:
	@scripts/setup test
	cargo test --locked --workspace

# Every pairing of GPU and runtime in place of a sample.
test-full:
	ROCR_TEST_FULL=1 $(MAKE) test

# PyTorch's CUDA build, passed to HIP.
test-pytorch:
	@scripts/setup pytorch
	cargo test --locked --test pytorch

# The wheel and the .deb as `package` makes them, on this glibc and on 2.28.
test-packages: package
	@scripts/setup packages
	ROCR_TEST_PACKAGES="$$(realpath "$(CARGO_TARGET_DIR)/package")" \
		ROCR_TEST_BINARIES="$$(realpath "$(PACKAGED)")" cargo test --locked --test packages

# llama.cpp, rocBLAS and Thrust, which take 5.4 GB. ROCR_TEST_FIELD_CASES=N runs more of each operation.
test-field:
	@scripts/setup field
	cargo test --locked --test field

# Scores the diagnosis on outside programs' kernels. docs/contributing/accuracy.md has the variables.
accuracy:
	@scripts/setup accuracy
	cargo test --locked --test accuracy

# Installs the last commit with cargo, away from the checkout, and runs the demo with that.
test-cargo-install:
	@scripts/setup demo
	root=$$(mktemp -d) && trap 'rm -r "$$root"' EXIT && \
		cargo install --root "$$root" --git "file://$(CURDIR)" rocr-debug rocr-sim && \
		XDG_CACHE_HOME="$$root" scripts/demo "$$root/bin"

test-hardware:
	@for node in /sys/class/kfd/kfd/topology/nodes/*; do cat "$$node/properties"; done 2>/dev/null | \
		grep -q '^gfx_target_version [1-9]' || \
		{ echo "This machine has no AMD GPU, so nothing was tested. 'make test' needs none." >&2; exit 1; }
	@scripts/setup test
	ROCR_TEST_HARDWARE=1 RUST_TEST_THREADS=$${RUST_TEST_THREADS:-1} \
		scripts/tally cargo test --locked --test e2e

# PARTS="calls reports" runs only those. PEER_AGENT=LIBRARY adds AMD's agent.
bench: $(BUILT)
	@scripts/setup pytorch
	ROCR_TEST_BINARIES="$$(realpath "$(BINARIES)")" \
		cargo bench --locked --profile dev --bench costs -- $(PARTS)

conformance:
	@scripts/setup conformance
	tests/conformance/run

lint:
	@scripts/setup lint
	scripts/lint

# Builds only if nothing is built yet, since root seldom has cargo on its PATH.
install: $(if $(wildcard $(BINARIES)/rocr-debug),,$(BUILT))
	packaging/install agent "$(BINARIES)" "$(DESTDIR)" "$(PREFIX)"
	packaging/install simulator "$(BINARIES)" "$(DESTDIR)" "$(PREFIX)"

package:
	@scripts/setup package $(if $(BUILT),sysroot)
	$(if $(BUILT),packaging/compile "$(SYSROOT)")
	packaging/build "$(PACKAGED)" "$(CARGO_TARGET_DIR)/package"

stress:
	@scripts/setup test
	ROCR_TEST_FULL=1 ROCR_TEST_STRESS_RUNS=$${ROCR_TEST_STRESS_RUNS:-1000} \
		cargo test --locked --test e2e host::stress -- --nocapture
