/* Drops every hit of hot.c, as `if size < 0` does. With EMITS, it would send a struct. */
#include <dwarftap.bpf.h>

SEC("negative=handle id size flags")
int on_handle(void *ctx, int err, long id, long size, long flags)
{
#ifdef EMITS
	struct {
		long id, size, flags;
	} call = { id, size, flags };

	if (size < 0)
		dwarftap_emit(ctx, &call);
	return 0;
#else
	return size < 0;
#endif
}
