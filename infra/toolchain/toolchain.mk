# Installs everything under one cache folder outside the checkout. Each folder is named after its
# package list, so a changed list gets a new folder and checkouts never disturb each other.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/braidcast
folder_for = $(CACHE)/$(1)-$(shell cksum < infra/toolchain/$(1).txt | cut -d' ' -f1)

INSTALLER := $(CACHE)/installer-0.30.0
NATIVE := $(call folder_for,native)
RUST := $(call folder_for,rust)
CHECKS := $(call folder_for,checks)
TOOLS := $(call folder_for,tools)
TORCH := $(call folder_for,torch)
GCC := $(NATIVE)/bin/x86_64-conda-linux-gnu-gcc

BUILD_TOOLS := take-over-build .cargo/local.toml node_modules/.package-lock.json $(if $(shell command -v cargo),,$(RUST)/.installed)
TEST_TOOLS := $(BUILD_TOOLS) $(CHECKS)/.installed $(TOOLS)/.installed torch chromium
export PATH := $(NATIVE)/bin:$(TOOLS)/bin:$(CHECKS)/bin:$(CURDIR)/node_modules/.bin:$(PATH):$(RUST)/bin

$(INSTALLER)/.installed:
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet py-rattler==0.30.0
	@touch $@

$(NATIVE)/.installed $(RUST)/.installed $(CHECKS)/.installed $(TORCH)/.installed: | $(INSTALLER)/.installed
	$(INSTALLER)/bin/python infra/toolchain/install.py infra/toolchain/$(firstword $(subst -, ,$(notdir $(@D)))).txt $(@D)
	@touch $@

$(TOOLS)/.installed:
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet -r infra/toolchain/tools.txt
	@touch $@

node_modules/.package-lock.json: package-lock.json | $(NATIVE)/.installed
	npm ci --ignore-scripts

# These settings go in a file, so that plain `cargo` and editors find the toolchain too.
.cargo/local.toml: infra/toolchain/cargo.toml.in infra/toolchain/native.txt $(NATIVE)/.installed
	sed -e 's|@CACHE@|$(CACHE)|g' -e 's|@NATIVE@|$(NATIVE)|g' -e 's|@GCC@|$(GCC)|g' \
	    -e "s|@INCLUDE@|$$($(GCC) -print-file-name=include)|g" -e "s|@SYSROOT@|$$($(GCC) -print-sysroot)|g" $< > $@

# Checkouts share one build folder, so that dependencies are built once. Cargo compares only modification times, and
# could take another checkout's build for this one's. So the sources are touched whenever the checkout changes.
.PHONY: take-over-build
take-over-build:
	@mkdir -p $(CACHE)
	@[ "$$(cat $(CACHE)/last-checkout 2> /dev/null)" = '$(CURDIR)' ] || \
	  { find functions shared tests -name '*.rs' -exec touch {} + && echo '$(CURDIR)' > $(CACHE)/last-checkout; }

# `braidcast` looks for PyTorch under this name.
.PHONY: torch
torch: $(TORCH)/.installed
	@ln -sfn $(TORCH) $(CACHE)/torch

.PHONY: chromium
chromium:
	@command -v chromium chromium-browser google-chrome > /dev/null || \
	  { $(if $(filter 0,$(shell id -u)),,sudo) sh -c 'apt-get update -qq && apt-get install -y -qq chromium'; }
