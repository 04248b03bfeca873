set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(skipped_status 77)

# A program of one C file that may use all of kvmstat.
function(kvmstat_test_program name source)
	add_executable(${name} ${source})
	target_link_libraries(${name} PUBLIC kvmstat_agent kvmstat_aggregator)
	target_compile_definitions(${name} PRIVATE TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data"
		SKIPPED_STATUS=${skipped_status})
endfunction()

file(GLOB fuzzers CONFIGURE_DEPENDS fuzz/fuzz_*.c)
if(KVMSTAT_FUZZ)
	foreach(source IN LISTS fuzzers)
		get_filename_component(name ${source} NAME_WE)
		kvmstat_test_program(${name} ${source})
		target_link_options(${name} PRIVATE -fsanitize=fuzzer)
	endforeach()
else()
	# So that they keep compiling, and the linter knows how.
	add_library(fuzzers OBJECT ${fuzzers})
	target_link_libraries(fuzzers kvmstat_agent kvmstat_aggregator)
endif()

file(GLOB units CONFIGURE_DEPENDS unit/test_*.c)
foreach(source IN LISTS units)
	get_filename_component(name ${source} NAME_WE)
	kvmstat_test_program(${name} ${source})
	kvmstat_link_packages(${name} cmocka)
	add_test(NAME ${name} COMMAND ${name})
	set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE ${skipped_status})
endforeach()

# Helpers of the end-to-end tests and the benchmarks.
file(GLOB tools CONFIGURE_DEPENDS tools/*.c)
foreach(source IN LISTS tools)
	get_filename_component(name ${source} NAME_WE)
	kvmstat_test_program(${name} ${source})
endforeach()

add_executable(storm lab/storm.c)
target_link_libraries(storm Threads::Threads)
add_executable(victim lab/victim.c)
target_link_libraries(victim Threads::Threads)
