/* A slow database: a query computes for 30 ms, then waits as long, all under one lock. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "server.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile char *rows;

void begin_query(const struct query *q)
{
	pthread_mutex_lock(&lock);
	rows = malloc(q->kind == SELECT ? 2000000 : 4096);
}

void fetch_rows(void)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC * 30 / 1000; rows && clock() < end;)
		for (int i = 0; i < 100000; i++)
			rows[i % 4096]++;
	usleep(30000);
}

void end_query(void)
{
	free((void *)rows);
	pthread_mutex_unlock(&lock);
}
