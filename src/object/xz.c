/* An ELF file inside xz: MiniDebugInfo, or a kernel module. */
#include <lzma.h>

#include "base/inflation.h"
#include "base/text.h"
#include "object/internal.h"

enum {
	DICTIONARY_LIMIT = 128 << 20, /* twice what xz -9 asks for */
	UNPACK_STEP = 1 << 16,
};

struct error *xz_unpack(const char *name, struct bytes packed, struct text *contents)
{
	CLEANUP(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret status = lzma_stream_decoder(&stream, DICTIONARY_LIMIT, 0);

	stream.next_in = packed.data;
	stream.avail_in = packed.size;
	while (status == LZMA_OK) {
		if (contents->length / INFLATION_LIMIT > packed.size)
			return error_inflates_too_far(name);
		stream.next_out = (uint8_t *)text_reserve(contents, UNPACK_STEP);
		stream.avail_out = UNPACK_STEP;
		status = lzma_code(&stream, LZMA_FINISH);
		contents->length = stream.total_out;
	}
	return status == LZMA_STREAM_END
		       ? NULL
		       : error_failure("cannot unpack %s: its xz data is damaged", name);
}
