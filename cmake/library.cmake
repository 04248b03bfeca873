# kvmstat_library(NAME PACKAGES...) makes a library of every C file below the current folder, but for
# main.c and BPF programs. A subfolder that needs more (generated code, another package) says so in a
# CMakeLists.txt of its own.
function(kvmstat_library name)
	file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
	list(FILTER sources EXCLUDE REGEX "(/main|\\.bpf)\\.c$")
	add_library(${name} STATIC ${sources})
	kvmstat_link_packages(${name} ${ARGN})
	file(GLOB subfolders CONFIGURE_DEPENDS */CMakeLists.txt */*/CMakeLists.txt)
	foreach(file IN LISTS subfolders)
		get_filename_component(folder ${file} DIRECTORY)
		add_subdirectory(${folder})
	endforeach()
endfunction()

# The oldest release that has all that the code calls, and a call that older ones lack.
set(oldest_libbpf 0.8 bpf_program__set_insns)
set(oldest_libcurl 7.85 CURLOPT_PROTOCOLS_STR)
set(oldest_libmicrohttpd 0.9.71 "enum MHD_Result")
set(oldest_libxxhash 0.8 "the stable XXH3")
set(oldest_sqlite3 3.35 RETURNING)
set(too_old_remedy "install a newer one, or use the packages of deploy/build-portable, which bring their own")

# Finds pkg-config packages, and fails with the name of one that is missing or too old.
function(kvmstat_require_packages)
	foreach(package IN LISTS ARGN)
		if(NOT TARGET PkgConfig::${package})
			pkg_check_modules(${package} QUIET IMPORTED_TARGET GLOBAL ${package})
		endif()
		if(NOT TARGET PkgConfig::${package})
			message(FATAL_ERROR "${package} is missing; on Debian, deploy/install-packages installs it")
		endif()
		if(NOT DEFINED oldest_${package})
			continue()
		endif()
		list(GET oldest_${package} 0 oldest)
		list(GET oldest_${package} 1 feature)
		# Not ${package}_VERSION, which is cached and would outlast the upgrade that is asked for here.
		execute_process(COMMAND ${PKG_CONFIG_EXECUTABLE} --modversion ${package} OUTPUT_VARIABLE found
			OUTPUT_STRIP_TRAILING_WHITESPACE)
		if(found VERSION_LESS oldest)
			message(SEND_ERROR "${package} ${found} is too old: ${oldest} is needed, for ${feature}; ${too_old_remedy}")
		endif()
	endforeach()
endfunction()

# Links pkg-config packages to a target and to all that uses it.
function(kvmstat_link_packages target)
	kvmstat_require_packages(${ARGN})
	list(TRANSFORM ARGN PREPEND PkgConfig::)
	target_link_libraries(${target} PUBLIC ${ARGN})
endfunction()

include(CheckSymbolExists)
check_symbol_exists(arc4random_buf stdlib.h KVMSTAT_HAS_ARC4RANDOM)
if(NOT KVMSTAT_HAS_ARC4RANDOM)
	message(SEND_ERROR "glibc is too old: 2.36 is needed, for arc4random; ${too_old_remedy}")
endif()
