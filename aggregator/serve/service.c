/* service.c: holds the services' threads back until all of them have started. */
#include "aggregator/serve/service.h"

void server_announce(struct server *server, bool is_ready)
{
	server->is_ready = is_ready;
	sem_post(&server->announced);
}

bool server_wait_until_ready(struct server *server)
{
	while (sem_wait(&server->announced) < 0)
		continue;
	sem_post(&server->announced);
	return server->is_ready;
}
