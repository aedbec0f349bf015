/*
 * Reports each seek that moves back in a file, from a kprobe. It needs only the kernel's BTF.
 *
 *	dwarftap trace --bpf backward_seeks.bpf.c -a
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <dwarftap.bpf.h>

enum whence {
	SEEK_SET,
	SEEK_CUR
};

struct seek {
	char file[32];
	long from, to;
};

SEC("seek=generic_file_llseek_size file->f_pos offset whence file->f_path.dentry->d_name.name")
int on_seek(void *ctx, int err, long position, long offset, enum whence whence)
{
	struct seek seek = { .from = position,
			     .to = whence == SEEK_CUR ? position + offset : offset };

	if (err || whence > SEEK_CUR || seek.to >= seek.from)
		return 0;
	bpf_probe_read_kernel_str(seek.file, sizeof(seek.file), (void *)dwarftap_argument(ctx, 3));
	dwarftap_emit(ctx, &seek);
	return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
