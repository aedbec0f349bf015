#include "live/kernel/features.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "live/target/pid_namespace.h"

int uprobe_multi_link(int program, const struct uprobe_multi_request *request)
{
	struct {
		uint32_t program, target, attach_type, flags;
		uint64_t path, offsets, semaphores, cookies;
		uint32_t count, probe_flags, pid, padding;
	} attributes = {
		.program = (uint32_t)program,
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)request->path,
		.offsets = (uintptr_t)request->offsets,
		.semaphores = (uintptr_t)request->semaphores,
		.cookies = (uintptr_t)request->cookies,
		.count = request->count,
		.probe_flags = request->flags,
		.pid = (uint32_t)request->pid,
	};
	long link = syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));

	return link < 0 ? -errno : (int)link;
}

static int load_empty_program(uint32_t flags, int attach_type)
{
	static const struct bpf_insn instructions[] = {
		{ .code = BPF_ALU64 | BPF_MOV },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .prog_flags = flags,
		    .expected_attach_type = (enum bpf_attach_type)attach_type);

	return bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", instructions,
			     ARRAY_LENGTH(instructions), &options);
}

/*
 * A kernel with these links refuses a folder as such. The first ones had a pid filter that passed
 * only the main thread; the fix for that also made a negative pid invalid, which gives it away.
 */
static bool has_working_uprobe_multi(void)
{
	AUTO_CLOSE int program = load_empty_program(0, ATTACH_UPROBE_MULTI);
	struct uprobe_multi_request request = { .path = "/",
						.offsets = &(uint64_t){ 0 },
						.count = 1 };

	if (program < 0 || uprobe_multi_link(program, &request) != -EBADF)
		return false;
	request.pid = -1;
	return uprobe_multi_link(program, &request) == -EINVAL;
}

/* Moves `type` and `offset` on to a member, which may be inside an anonymous one. */
static bool enter_member(const struct btf *btf, const char *name, size_t length, uint32_t *type,
			 uint32_t *offset)
{
	int id = btf__resolve_type(btf, *type);
	const struct btf_type *composite = id > 0 ? btf__type_by_id(btf, (uint32_t)id) : NULL;

	for (uint32_t i = 0; composite && btf_is_composite(composite) && i < btf_vlen(composite);
	     i++) {
		const struct btf_member *member = &btf_members(composite)[i];
		const char *found = btf__name_by_offset(btf, member->name_off);
		uint32_t inner_type = member->type;
		uint32_t inner_offset = *offset + btf_member_bit_offset(composite, i) / 8;

		if (*found ? strlen(found) == length && strncmp(found, name, length) == 0
			   : enter_member(btf, name, length, &inner_type, &inner_offset)) {
			*type = inner_type;
			*offset = inner_offset;
			return true;
		}
	}
	return false;
}

static bool find_member(struct bpf_environment *environment, const char *type_name,
			const char *path, uint32_t *offset)
{
	struct kernel_features *features =
		CONTAINER_OF(environment, struct kernel_features, environment);
	uint32_t type;
	int id;

	if (!features->btf && !features->lacks_btf)
		features->btf = btf__load_vmlinux_btf();
	features->lacks_btf = !features->btf;
	id = features->btf ? btf__find_by_name_kind(features->btf, type_name, BTF_KIND_STRUCT) : -1;
	if (id < 0)
		return false;
	for (type = (uint32_t)id, *offset = 0; *path; path += *path == '.') {
		size_t length = strcspn(path, ".");

		if (!enter_member(features->btf, path, length, &type, offset))
			return false;
		path += length;
	}
	return true;
}

void kernel_features_probe(struct kernel_features *features)
{
	AUTO_CLOSE int sleepable = -1;

	libbpf_set_print(NULL);
	sleepable = load_empty_program(BPF_F_SLEEPABLE, 0);
	*features = (struct kernel_features){
		.environment = { .kernel = arch_host(),
				 .can_sleep = sleepable != -EINVAL,
				 .find_member = find_member },
		.has_uprobe_multi = has_working_uprobe_multi(),
	};
	pid_namespace_find(&features->environment);
}

void kernel_features_free(struct kernel_features *features)
{
	btf__free(features->btf);
	features->btf = NULL;
}

bool has_capability(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	syscall(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

struct error *explain_privilege(struct error *error)
{
	bool has_bpf = has_capability(CAP_BPF), has_perfmon = has_capability(CAP_PERFMON);
	const char *missing = "the capabilities CAP_BPF and CAP_PERFMON";

	if (!error || (error->system_code != EPERM && error->system_code != EACCES))
		return error;
	if (has_capability(CAP_SYS_ADMIN))
		return error_hint(
			error, "privilege is not the cause, unless this is a user namespace: "
			       "look for a seccomp filter, a security module or kernel lockdown");
	if (has_bpf && has_perfmon)
		missing = "on this kernel the capability CAP_SYS_ADMIN";
	else if (has_bpf || has_perfmon)
		missing = has_bpf ? "the capability CAP_PERFMON too" : "the capability CAP_BPF too";
	return error_hint(error, "tracing needs root, or %s: run it with sudo", missing);
}
