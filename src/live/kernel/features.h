/* What the running kernel can do, found by asking it and never from its version. */
#pragma once

#include "bpfgen/bpfgen.h"

/* The headers of Linux 6.1 and libbpf 1.1 predate these. */
enum {
	ATTACH_UPROBE_MULTI = 48,
	UPROBE_MULTI_RETURN = 1,
};

struct kernel_features {
	struct bpf_environment environment; /* its limits are the caller's to fill in */
	bool has_uprobe_multi;
	struct btf *btf; /* read on first use */
	bool lacks_btf;
};

/* With too little privilege to ask, it assumes the best: loading will then say what is missing. */
void kernel_features_probe(struct kernel_features *features);
void kernel_features_free(struct kernel_features *features);

struct uprobe_multi_request {
	const char *path;
	const uint64_t *offsets, *semaphores, *cookies; /* `semaphores` may be NULL */
	uint32_t count, flags;
	int32_t pid;
};

/* Gives the link's descriptor, or a negative errno value. */
int uprobe_multi_link(int program, const struct uprobe_multi_request *request);

/* Whether this process has a capability such as CAP_BPF in effect. */
bool has_capability(int capability);

/* If `error` is a refusal that privilege would cure, says which. Returns the error. */
struct error *explain_privilege(struct error *error);
