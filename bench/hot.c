/* hot COUNT: calls handle() that many times, with three integers. */
#include <stdlib.h>

__attribute__((noipa)) long consume(long value)
{
	return value & 1;
}

__attribute__((noipa)) long handle(long id, long size, long flags)
{
	return consume(id) + size + flags;
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? atol(argv[1]) : 0, total = 0;

	for (long i = 0; i < count; i++)
		total += handle(i, i * 3, i & 7);
	return total < 0;
}
