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

# Links pkg-config packages to a target and to all that uses it.
function(kvmstat_link_packages target)
	foreach(package IN LISTS ARGN)
		if(NOT TARGET PkgConfig::${package})
			pkg_check_modules(${package} QUIET IMPORTED_TARGET GLOBAL ${package})
		endif()
		if(NOT TARGET PkgConfig::${package})
			message(FATAL_ERROR "${package} is missing; on Debian, deploy/install-packages installs it")
		endif()
		target_link_libraries(${target} PUBLIC PkgConfig::${package})
	endforeach()
endfunction()
