kvmstat_library(kvmstat_common ncursesw libsystemd libxxhash libzmq)
target_link_libraries(kvmstat_common PUBLIC kvmstat_proto Threads::Threads unistring m)
