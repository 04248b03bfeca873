/*
 * acknowledged.c: sends summaries one at a time for ever, and prints the number of each once it is
 * acknowledged.
 *
 *     acknowledged ENDPOINT FIRST
 *
 * Summary N has one sample, of a VM called N.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <zmq.h>

#include "common/base/times.h"
#include "common/wire/message.h"

int main(int argc, char **argv)
{
	const struct cell cell = { { 1, 1, 1, 1 },
				   { &(uint16_t){ bucket_of(1) }, &(uint64_t){ 1 }, 1 },
				   .vcpu = VCPU_NONE };
	void *socket = zmq_socket(zmq_ctx_new(), ZMQ_DEALER);
	struct arena arena = { 0 };

	if (argc != 3 || zmq_connect(socket, argv[1]) < 0)
		return 2;
	for (uint64_t number = strtoull(argv[2], NULL, 10);; number++) {
		struct request request = {
			REQUEST_HISTORY,
			.summary = { "hv1", "prod", .run = 1, .sequence = number,
				     .start_ns = (1767225600 + number) * NS_PER_S, .length_ns = NS_PER_S,
				     .events = 1u << EVENT_VMEXIT,
				     .reasons = &(struct reason){ 10, "CPUID", EVENT_VMEXIT, ISA_VMX },
				     .vms = &(struct vm){ arena_printf(&arena, "%" PRIu64, number), "" },
				     .cells = &cell, .reason_count = 1, .vm_count = 1, .cell_count = 1 }
		};
		struct bytes packed = request_pack(&request, &arena);
		struct wire_reply reply;
		uint8_t frame[2048];
		struct error err;
		int size;

		zmq_send(socket, packed.data, packed.size, 0);
		size = zmq_recv(socket, frame, sizeof(frame), 0);
		if (size < 0 ||
		    reply_unpack((struct bytes){ frame, MIN((size_t)size, sizeof(frame)) }, &reply, &arena,
				 &err) < 0 ||
		    reply.status != REPLY_STORED)
			return 1;
		printf("%" PRIu64 "\n", number);
		fflush(stdout);
		arena_reset(&arena);
	}
}
