/* A plugin, which the server loads with dlopen(). */
#include <stdbool.h>
#include <string.h>

bool lookup(const char *key)
{
	return strcmp(key, "/index.html") == 0;
}
