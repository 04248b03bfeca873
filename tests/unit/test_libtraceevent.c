/* test_libtraceevent.c: what kvmstat parses by itself, for safety's sake, against the library. */
#include "tests/unit/unit.h"

#include <kbuffer.h>
#include <stdio.h>
#include <stdlib.h>
#include <tracefs.h>

#include "agent/trace/format_file.h"
#include "agent/trace/merge.h"

#define FIELDS                                                                          \
	"format:\n\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n" \
	"\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"                    \
	"\tfield:unsigned int vcpu_id;\toffset:8;\tsize:4;\tsigned:0;\n\n"
#define PAGE_BYTES 4096
#define ENTRY_ID 5

static void print_symbol(void *out, unsigned table, uint32_t number, const char *name)
{
	fprintf(out, "%u:%x=%s ", table, number, name);
}

static char *symbols_of(const char *text, enum format_origin origin)
{
	struct format_file file = format_file_parse(text, origin);
	char *printed;
	size_t length;
	FILE *out = open_memstream(&printed, &length);

	assert_non_null(file.event);
	format_file_symbols(&file, print_symbol, out);
	fclose(out);
	format_file_release(&file);
	return printed;
}

static void assert_both_find(const char *print_format, const char *wanted)
{
	char *text = xasprintf("name: kvm_exit\nID: 9\n" FIELDS "print fmt: \"%%s\", %s\n", print_format);

	for (enum format_origin origin = 0; origin <= FORMAT_OF_RECORDING; origin++) {
		char *found = symbols_of(text, origin);

		assert_string_equal(found, wanted);
		free(found);
	}
	free(text);
}

static void both_read_the_keys_of_every_kernel(void **state)
{
	assert_both_find("(REC->vcpu_id == 1) ? __print_symbolic(REC->vcpu_id & 0xffff, { 12, \"HLT\" }) : "
			 "__print_symbolic(REC->vcpu_id, { 0x040 + 14, \"PF excp\" }, { -1, \"a\" }, "
			 "{ 0x80000001ull, \"b\" }, { -1ull, \"c\" })",
			 "0:c=HLT 1:4e=PF excp 1:ffffffff=a 1:80000001=b 1:ffffffff=c ");
	assert_both_find("__print_symbolic(REC->vcpu_id, {0, \"IRQ\" }, { AN_ENUM, \"X\" }), "
			 "__print_symbolic(REC->vcpu_id, { (0x16), \"HVC64\" }, { (((0x01UL))), \"WFx\" })",
			 "0:0=IRQ 1:16=HVC64 1:1=WFx ");
	assert_both_find("REC->vcpu_id < 0 ? (REC->vcpu_id == -4 ? \"restart\" : \"error\") : "
			 "__print_symbolic(REC->vcpu_id, { 2, \"KVM_EXIT_\" \"IO\" })",
			 "0:2=KVM_EXIT_IO ");
}

static const char *lack; /* what a skipped test needs */

static void both_read_the_running_kernel_alike(void **state)
{
	static const char *const events[] = { "kvm_exit", "kvm_userspace_exit" };

	for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
		char *text = tracefs_event_file_read(NULL, "kvm", events[i], "format", NULL), *ours, *theirs;

		if (!text) {
			lack = "root on a host with KVM";
			skip();
		}
		ours = symbols_of(text, FORMAT_OF_RECORDING);
		theirs = symbols_of(text, FORMAT_OF_RUNNING_KERNEL);
		assert_true(strlen(ours) > 100);
		assert_string_equal(ours, theirs);
		free(ours);
		free(theirs);
		free(text);
	}
}

struct random_page {
	struct page_supply supply;
	bool big_endian, was_given;
	unsigned long_bytes;
	size_t length;
	uint8_t bytes[PAGE_BYTES];
};

static void put(struct random_page *page, uint64_t value, unsigned size_bytes)
{
	for (unsigned i = 0; i < size_bytes; i++)
		page->bytes[page->length++] = value >> 8 * (page->big_endian ? size_bytes - 1 - i : i);
}

static void put_header(struct random_page *page, unsigned type, uint32_t delta)
{
	put(page, page->big_endian ? type << 27 | delta : delta << 5 | type, 4);
}

/* Short and long entries, discarded records, and both kinds of time record. */
static void fill_page(struct random_page *page, uint64_t missed, uint64_t *seed)
{
	size_t data_offset = 8 + page->long_bytes, end;

	put(page, 1 + random_below(seed, 1ull << 50), 8);
	page->length = data_offset;
	for (uint32_t tid = 1; page->length < PAGE_BYTES - 400; tid++) {
		uint32_t delta = 1 + random_below(seed, (1 << 27) - 1), words = 3 + random_below(seed, 50);
		unsigned kind = random_below(seed, 8);

		if (kind < 2) {
			put_header(page, 30 + kind, delta);
			put(page, random_below(seed, 1 << 20), 4);
			continue;
		}
		put_header(page, kind == 2 ? 29 : words > 28 ? 0 : words, delta);
		if (kind == 2 || words > 28)
			put(page, 4 + 4 * words, 4);
		put(page, ENTRY_ID, 2);
		put(page, 0, 2);
		put(page, tid, 4);
		page->length += 4 * words - 8;
	}
	end = page->length;
	put(page, missed, page->long_bytes);
	page->length = 8;
	put(page, (end - data_offset) | (missed ? 3u << 30 : 0), page->long_bytes);
}

static int give_page(struct page_supply *supply, const void **bytes, struct error *err)
{
	struct random_page *page = CONTAINER_OF(supply, struct random_page, supply);
	int size_bytes = page->was_given ? 0 : PAGE_BYTES;

	page->was_given = true;
	*bytes = page->bytes;
	return size_bytes;
}

static struct trace_formats *formats_for(const struct random_page *page)
{
	static const char entry[] = "name: kvm_entry\nID: 5\n" FIELDS "print fmt: \"\"\n";
	struct trace_formats *formats = trace_formats_new(page->big_endian);
	char *header = xasprintf("\tfield: local_t commit;\toffset:8;\tsize:%u;\n"
				 "\tfield: char data;\toffset:%u;\tsize:%u;\n",
				 page->long_bytes, 8 + page->long_bytes, PAGE_BYTES - 8 - page->long_bytes);
	struct error err;

	assert_int_equal(trace_formats_add(formats, "kvm", entry, strlen(entry), &err), 0);
	assert_int_equal(trace_formats_add_page_header(formats, header, strlen(header), &err), 0);
	free(header);
	return formats;
}

static void the_page_walk_agrees_with_kbuffer(void **state)
{
	uint64_t seed = 1;

	for (int round = 0; round < 2000; round++) {
		struct random_page page = { { give_page }, round & 1, false, round & 2 ? 4 : 8 };
		struct kbuffer *kbuffer =
			kbuffer_alloc(round & 2 ? KBUFFER_LSIZE_4 : KBUFFER_LSIZE_8,
				      round & 1 ? KBUFFER_ENDIAN_BIG : KBUFFER_ENDIAN_LITTLE);
		struct trace_formats *formats = formats_for(&page);
		struct page_merge *merge = page_merge_new(formats);
		struct event events[PAGE_BYTES / 16], *event = events;
		uint64_t missed = round & 4 ? 1 + random_below(&seed, 1000) : 0;
		unsigned long long time_ns;
		struct error err;
		int count;

		fill_page(&page, missed, &seed);
		page_merge_add(merge, &page.supply);
		count = page_merge_read(merge, UINT64_MAX, events, ARRAY_SIZE(events), &err);
		assert_true(count > 5);
		assert_int_equal(kbuffer_load_subbuffer(kbuffer, page.bytes), 0);
		if (missed) {
			assert_int_equal(event->type, TRACE_LOST);
			assert_int_equal(event++->lost_count, missed);
		}
		for (const uint8_t *record = kbuffer_read_event(kbuffer, &time_ns); record;
		     record = kbuffer_next_event(kbuffer, &time_ns), event++) {
			assert_true(event < events + count);
			assert_int_equal(event->time_ns, time_ns);
			assert_int_equal(event->tid,
					 load32(record + 4, page.big_endian != HOST_IS_BIG_ENDIAN));
		}
		assert_ptr_equal(event, events + count);
		page_merge_free(merge);
		trace_formats_free(formats);
		kbuffer_free(kbuffer);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_read_the_keys_of_every_kernel),
		cmocka_unit_test(both_read_the_running_kernel_alike),
		cmocka_unit_test(the_page_walk_agrees_with_kbuffer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) ?: lack ? skipped_for_lack_of(lack) : 0;
}
