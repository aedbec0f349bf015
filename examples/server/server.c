#include "server.h"

#include <fcntl.h>
#include <unistd.h>

static int serve_file(const char *path)
{
	int file = open(path + 1, O_RDONLY);

	if (file < 0)
		return 404;
	close(file);
	return 200;
}

int handle(const struct request *req, size_t size)
{
	if (size == 0)
		return is_cached(req->path) ? 200 : serve_file(req->path);

	struct query search = { parse_body(req->body), SELECT, "select * from pages" };

	begin_query(&search);
	fetch_rows();
	end_query();
	return 200;
}
