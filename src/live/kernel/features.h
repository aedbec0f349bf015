/* What the running kernel can do, found by asking it and never from its version. */
#pragma once

#include "bpfgen/bpfgen.h"
#include "btf/btf_types.h"

#define KERNEL_BTF_PATH "/sys/kernel/btf/vmlinux"

struct kernel_features {
	struct bpf_environment environment; /* its limits are the caller's to fill in */
	bool has_uprobe_multi;
	struct btf_types *types; /* read on first use */
	bool lacks_btf;
};

/* With too little privilege to ask, it assumes the best: loading will then say what is missing. */
void kernel_features_probe(struct kernel_features *features);
void kernel_features_free(struct kernel_features *features);
