kvmstat_library(kvmstat_agent libtracefs libtraceevent libbpf libzstd zlib expat)
target_link_libraries(kvmstat_agent PUBLIC kvmstat_common)

add_executable(kvmstat-agent main.c)
target_link_libraries(kvmstat-agent kvmstat_agent)
