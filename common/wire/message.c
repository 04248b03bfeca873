/* message.c: requests and replies to and from bytes. */
#include "common/wire/message.h"

#include <math.h>
#include <string.h>

#include "common/base/text.h"
#include "common/model/summary_check.h"
#include "proto/delivery.pb-c.h"

#define MAX_RELEASE_BYTES 64

_Static_assert((int)REQUEST_HISTORY == KVMSTAT__REQUEST__KIND__HISTORY, "the kinds are those of the schema");
_Static_assert((int)REPLY_INVALID == KVMSTAT__REPLY__VERDICT__INVALID, "and so are the statuses");

struct bytes request_pack(const struct request *request, struct arena *arena)
{
	Kvmstat__Request out = KVMSTAT__REQUEST__INIT;
	Kvmstat__AgentStatus status = KVMSTAT__AGENT_STATUS__INIT;

	out.version = MIN(request->peer_version ?: WIRE_VERSION, WIRE_VERSION);
	out.kind = (Kvmstat__Request__Kind)request->kind;
	out.token = request->token;
	out.sent_ns = request->sent_ns;
	if (request->kind == REQUEST_HELLO) {
		out.host = wire_from_text(request->summary.host);
		out.host_group = wire_from_text(request->summary.host_group);
		return wire_pack(&out.base, arena);
	}
	status.release = wire_from_text(request->status.release ?: KVMSTAT_VERSION);
	status.skew_ns = request->status.skew_ns;
	status.cpu_percent = request->status.cpu_percent;
	status.resident_bytes = request->status.resident_bytes;
	status.spooled_bytes = request->status.spooled_bytes;
	status.dropped_quanta = request->status.dropped_quanta;
	status.stopped = request->status.stopped;
	status.ephemeral = request->status.ephemeral;
	out.status = &status;
	out.summary = out.version == 1 ? summary_encode_version_1(&request->summary, arena)
				       : summary_encode(&request->summary, arena);
	return wire_pack(&out.base, arena);
}

static int decode_hello(const Kvmstat__Request *in, struct summary *summary, struct arena *arena,
			struct error *err)
{
	summary->host = wire_to_text(in->host, arena);
	summary->host_group = wire_to_text(in->host_group, arena);
	if (summary_check_name("host", summary->host, err) < 0)
		return -EBADMSG;
	return summary_check_name("host_group", summary->host_group, err);
}

static int decode_status(const Kvmstat__AgentStatus *in, struct self_report *status, struct arena *arena,
			 struct error *err)
{
	*status = (struct self_report){
		.release = wire_to_text(in->release, arena),
		.skew_ns = in->skew_ns,
		.cpu_percent = in->cpu_percent,
		.resident_bytes = in->resident_bytes,
		.spooled_bytes = in->spooled_bytes,
		.dropped_quanta = in->dropped_quanta,
		.stopped = in->stopped,
		.ephemeral = in->ephemeral,
	};
	if (in->release.len > MAX_RELEASE_BYTES || !text_is_utf8(status->release, strlen(status->release)))
		return error_set(err, -EBADMSG, "status: the release must be UTF-8 of at most %d bytes",
				 MAX_RELEASE_BYTES);
	if (!isfinite(in->cpu_percent) || in->cpu_percent < 0 ||
	    (in->resident_bytes | in->spooled_bytes | in->dropped_quanta) > INT64_MAX)
		return error_set(err, -EBADMSG, "status: a number is out of range");
	return 0;
}

int request_unpack(struct bytes packed, struct request *request, struct arena *arena, struct error *err)
{
	const Kvmstat__Request *in = wire_unpack(&kvmstat__request__descriptor, packed, arena);

	*request = (struct request){ 0 };
	if (!in || !in->version)
		return error_set(err, -EBADMSG, "not a kvmstat message, or one past the limits on size");
	request->token = in->token;
	request->sent_ns = in->sent_ns;
	if (in->kind == KVMSTAT__REQUEST__KIND__HELLO)
		return decode_hello(in, &request->summary, arena, err);
	if (in->version > WIRE_VERSION)
		return error_set(
			err, -EPROTONOSUPPORT,
			"the message is of version %u, and this aggregator reads up to %d; upgrade it",
			in->version, WIRE_VERSION);
	if ((unsigned)in->kind >= REQUEST_KIND_COUNT || !in->summary || !in->status)
		return error_set(err, -EBADMSG, "neither a greeting nor a summary");
	request->kind = (enum request_kind)in->kind;
	if (decode_status(in->status, &request->status, arena, err) < 0 ||
	    summary_decode(in->summary, &request->summary, arena, err) < 0)
		return -EBADMSG;
	return summary_check(&request->summary, err);
}

struct bytes reply_pack(const struct wire_reply *reply, struct arena *arena)
{
	Kvmstat__Reply out = KVMSTAT__REPLY__INIT;

	out.version = WIRE_VERSION;
	out.verdict = (Kvmstat__Reply__Verdict)reply->status;
	out.token = reply->token;
	out.sent_ns = reply->sent_ns;
	out.now_ns = reply->now_ns;
	out.pause_ns = reply->pause_ns;
	out.spread_ns = reply->spread_ns;
	out.store_id = (char *)(reply->store_id ?: "");
	/*
	 * The message may have been cut in mid-character, and other protobuf libraries refuse a string that
	 * is not UTF-8.
	 */
	if (reply->why)
		out.why = text_to_utf8(arena, reply->why, strlen(reply->why), sizeof(struct error));
	return wire_pack(&out.base, arena);
}

int reply_unpack(struct bytes packed, struct wire_reply *reply, struct arena *arena, struct error *err)
{
	const Kvmstat__Reply *in = wire_unpack(&kvmstat__reply__descriptor, packed, arena);

	if (!in || !in->version || in->now_ns > INT64_MAX)
		return error_set(err, -EBADMSG, "the answer is not that of a kvmstat aggregator");
	*reply = (struct wire_reply){
		.status =
			(unsigned)in->verdict > REPLY_INVALID ? REPLY_LATER : (enum reply_status)in->verdict,
		.token = in->token,
		.sent_ns = in->sent_ns,
		.now_ns = in->now_ns,
		.pause_ns = in->pause_ns,
		.spread_ns = in->spread_ns,
		.store_id = in->store_id,
		.why = in->why,
		.version = in->version,
	};
	return 0;
}
