.DEFAULT_GOAL := build
.DELETE_ON_ERROR:
.PHONY: setup build run test lint bench bench-lambda models dist install package deploy watch
include infra/toolchain/toolchain.mk

DEMO := target/demo
LIBRARY ?= $(DEMO)
PREFIX ?= $(HOME)/.local
# The shell leaves the tilde of `LIBRARY=~/Videos` alone in some cases, and quoting would in all.
quoted = $(if $(filter ~%,$(firstword $(1))),"$$HOME")'$(subst ','\'',$(patsubst ~%,%,$(1)))'
library = $(call quoted,$(LIBRARY))
installed = $(call quoted,$(PREFIX))/lib/braidcast
demo_if_needed = $(if $(filter $(DEMO),$(LIBRARY)),$(DEMO)/demo.mp4)

# Nothing that `make` runs here may reach AWS, or report to anyone.
OFFLINE := AWS_ACCESS_KEY_ID=dummy AWS_SECRET_ACCESS_KEY=dummy AWS_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true

setup: $(TEST_TOOLS)

build: $(BUILD_TOOLS)
	cargo build --release --locked --bin braidcast

run: build $(demo_if_needed)
	target/release/braidcast serve $(library) $(ARGS)

$(DEMO)/demo.mp4: | $(NATIVE)/.installed
	mkdir -p $(@D)
	ffmpeg -v error -f lavfi -i 'testsrc2=s=1280x720:r=30:d=40' -f lavfi -i 'sine=f=330:beep_factor=2:r=48000:d=40' \
	  -c:v libx264 -preset veryfast -g 250 -af volume=0.5 $@

lint: $(TEST_TOOLS)
	cargo fmt --check
	cargo clippy --release --locked --all-targets -- -D warnings
	RUSTDOCFLAGS=-Dwarnings cargo doc --release --locked --no-deps
	eslint .
	tsc -p .
	ruff check --no-cache .
	mypy --cache-dir $(CACHE)/mypy infra
	MYPYPATH=models mypy --cache-dir $(CACHE)/mypy-torch --python-executable $(TORCH)/bin/python --explicit-package-bases models
	shellcheck --external-sources .ci/run infra/*.sh models/*.sh tests/kept/*.sh
	$(OFFLINE) cfn-lint infra/template.yaml

# Many tests spend their time waiting, so more of them run at once than there are cores. They run at a low
# priority, because best jobs take the lowest, and would otherwise starve beside them.
test: export RUST_TEST_THREADS ?= $(shell echo $$(($$(nproc) + 2)))
test: lint
	cargo build --release --locked --bins
	$(OFFLINE) nice -n 16 cargo test --release --locked --lib --test suite -- $(ARGS)
	cargo test --release --locked --doc -- $(ARGS)

# make bench ARGS='transcode clip.mp4', with the toolchain's ffmpeg and nginx on PATH.
bench: $(BUILD_TOOLS) $(CHECKS)/.installed
	cargo build --release --locked --bins
	target/release/braidcast bench $(ARGS)

bench-lambda: package $(TEST_TOOLS)
	$(OFFLINE) cargo run --release --locked --example bench_lambda

# make models DATA=DIR, and MODELS='fec tracker' for only some.
models: $(BUILD_TOOLS) torch
	models/rebuild.sh '$(DATA)' $(MODELS)

dist: build
	infra/dist.sh $(NATIVE)

# The folder is replaced whole, so that no library of an earlier version stays.
install: dist
	rm -rf $(installed).new
	mkdir -p $(call quoted,$(PREFIX))/bin $(installed).new
	tar -xzf target/dist/braidcast-*.tar.gz --strip-components 1 -C $(installed).new
	rm -rf $(installed)
	mv $(installed).new $(installed)
	ln -sfn ../lib/braidcast/bin/braidcast $(call quoted,$(PREFIX))/bin/braidcast

package: $(BUILD_TOOLS)
	cargo build --release --locked --bins
	infra/package.sh $(NATIVE)

deploy: package
	infra/deploy.sh $(ARGS)

watch: $(BUILD_TOOLS) $(TOOLS)/.installed $(demo_if_needed)
	cargo build --release --locked --bins
	$(OFFLINE) AWS_ENDPOINT_URL_LAMBDA=http://127.0.0.1:9000 BRAIDCAST_WORKER_FUNCTION=braidcast-transcode \
	  BRAIDCAST_SECRET=local-secret-for-make-watch BRAIDCAST_LIBRARY="$$(realpath $(library))" BRAIDCAST_STATE='$(CURDIR)/target/watch-state' \
	  cargo lambda watch --release --invoke-address 127.0.0.1 --invoke-port 9000 --concurrency 4 --disable-cors
