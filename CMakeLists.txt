cmake_minimum_required(VERSION 3.20)
project(kvmstat VERSION 0.1.0 LANGUAGES C)

option(KVMSTAT_WERROR "Treat warnings as errors" OFF)
option(KVMSTAT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(KVMSTAT_TESTS "Build the tests and benchmarks too" OFF)
option(KVMSTAT_FUZZ "Build the fuzzers; needs clang and KVMSTAT_SANITIZE" OFF)

if(NOT CMAKE_BUILD_TYPE)
	set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_compile_definitions(_GNU_SOURCE KVMSTAT_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wmissing-prototypes -Wno-unused-parameter
	-Wno-missing-field-initializers $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>
	$<$<BOOL:${KVMSTAT_WERROR}>:-Werror> -fstack-protector-strong)
add_link_options(-Wl,--as-needed)
include_directories(${PROJECT_SOURCE_DIR})
# Generated code is not ours to lint.
include_directories(SYSTEM ${PROJECT_BINARY_DIR})
if(KVMSTAT_SANITIZE)
	add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
	add_link_options(-fsanitize=address,undefined)
endif()
if(KVMSTAT_FUZZ)
	add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
include(cmake/library.cmake)

add_subdirectory(proto)
add_subdirectory(common)
add_subdirectory(agent)
add_subdirectory(aggregator)
if(KVMSTAT_TESTS OR KVMSTAT_FUZZ)
	enable_testing()
	add_subdirectory(tests)
endif()
