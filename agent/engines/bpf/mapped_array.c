/* mapped_array.c: maps a BPF array piece by piece. */
#include "agent/engines/bpf/mapped_array.h"

#include <sys/mman.h>
#include <unistd.h>

#define PIECE_BYTES (256 * 1024)

static size_t round_up(size_t size_bytes, size_t step_bytes)
{
	return (size_bytes + step_bytes - 1) / step_bytes * step_bytes;
}

int mapped_array_open(struct mapped_array *view, int map_fd, size_t item_bytes, size_t count)
{
	size_t size_bytes = round_up(item_bytes * count, getpagesize());
	char *base = mmap(NULL, size_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (base == MAP_FAILED)
		return -1;
	*view = (struct mapped_array){
		.base = base, .item_bytes = item_bytes, .size_bytes = size_bytes, .fd = map_fd
	};
	return 0;
}

void mapped_array_close(struct mapped_array *view)
{
	if (view->base)
		munmap(view->base, view->size_bytes);
	view->base = NULL;
}

void *mapped_array_at(struct mapped_array *view, size_t index)
{
	size_t end_bytes = (index + 1) * view->item_bytes;

	if (end_bytes > view->mapped_bytes) {
		end_bytes = MIN(round_up(end_bytes, PIECE_BYTES), view->size_bytes);
		if (mmap(view->base + view->mapped_bytes, end_bytes - view->mapped_bytes,
			 PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, view->fd,
			 view->mapped_bytes) == MAP_FAILED)
			return NULL;
		view->mapped_bytes = end_bytes;
	}
	return view->base + index * view->item_bytes;
}
