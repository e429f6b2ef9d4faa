# `make run` builds the library and runs both examples.
ROOT := $(abspath ../..)
CARGO_TARGET_DIR ?= $(ROOT)/target
OUT := $(abspath $(CARGO_TARGET_DIR))/examples-c
CFLAGS ?= -O2
override CFLAGS += -std=c99 -Wall -Wextra -Werror -I$(ROOT)/include

.PHONY: all run library
all: $(OUT)/linked $(OUT)/plugin

run: all
	@$(OUT)/linked
	@$(OUT)/plugin

# Cargo does not make the name that the loader looks for.
library:
	cargo build --release --locked --manifest-path $(ROOT)/Cargo.toml --target-dir $(CARGO_TARGET_DIR)
	@mkdir -p $(OUT) && ln -sf ../release/libmembudget.so $(OUT)/libmembudget.so.1

$(OUT)/linked: linked.c library
	$(CC) $(CFLAGS) $< -o $@ -L$(OUT)/../release -lmembudget -Wl,-rpath,$(OUT)

$(OUT)/plugin: plugin.c library
	$(CC) $(CFLAGS) $< -o $@ -ldl -Wl,-rpath,$(OUT)
