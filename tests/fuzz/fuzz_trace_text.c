/* fuzz_trace_text.c: the reader of printed traces. */
#include "tests/fuzz/recording_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	read_as_recording(data, size_bytes);
	return 0;
}
