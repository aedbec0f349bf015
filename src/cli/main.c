#include <stdio.h>
#include <string.h>

#include "cli/diagnostics.h"

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "--version") == 0)
		return puts("dwarftap " DWARFTAP_VERSION) < 0;
	return diagnostics_report(error_usage("no such command"));
}
