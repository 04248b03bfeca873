kvmstat_library(kvmstat_aggregator sqlite3 libzstd jansson)
target_link_libraries(kvmstat_aggregator PUBLIC kvmstat_common)

add_executable(kvmstat-agg main.c)
target_link_libraries(kvmstat-agg kvmstat_aggregator)
