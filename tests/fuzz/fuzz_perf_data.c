/* fuzz_perf_data.c: the perf.data reader. tests/e2e/forge.py makes the seeds. */
#include "agent/recording/reader.h"
#include "tests/fuzz/recording_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	if (size_bytes && data[0] != TRACING_MAGIC[0])
		read_as_recording(data, size_bytes);
	return 0;
}
