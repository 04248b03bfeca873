# What `cmake --install` puts where. Each program is a component: kvmstat-agent and kvmstat-agg.
include(GNUInstallDirs)
file(READ systemd/sandbox.inc SANDBOX)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS systemd/sandbox.inc)

foreach(program kvmstat-agent kvmstat-agg)
	set(made ${CMAKE_CURRENT_BINARY_DIR}/${program})
	string(REPLACE "kvmstat-" "" short ${program})
	configure_file(systemd/${program}.service.in ${made}.service @ONLY)
	configure_file(completion/zsh.in _${program} @ONLY)
	# The programs write their own man pages, so a cross build has none.
	if(NOT CMAKE_CROSSCOMPILING)
		add_custom_command(OUTPUT ${made}.1 DEPENDS ${program} COMMAND ${program} help --man > ${made}.1)
		add_custom_target(${program}-manual ALL DEPENDS ${made}.1)
	endif()

	set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME ${program})
	install(TARGETS ${program})
	install(FILES ${made}.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 OPTIONAL)
	install(FILES ${made}.service DESTINATION lib/systemd/system)
	install(FILES systemd/${program}.sysusers DESTINATION lib/sysusers.d RENAME ${program}.conf)
	install(FILES completion/bash DESTINATION share/bash-completion/completions RENAME ${program})
	install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_${program} DESTINATION share/zsh/site-functions)
	install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/${program})
	install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION share/doc/${program})
	# The programs look in /etc whatever the prefix. Settings that are there already stay.
	install(CODE "
		if(NOT EXISTS \$ENV{DESTDIR}/etc/kvmstat/${short}.conf)
			file(INSTALL ${CMAKE_CURRENT_SOURCE_DIR}/config/${short}.conf DESTINATION /etc/kvmstat)
		endif()")
endforeach()
configure_file(systemd/kvmstat-agent-labels.service.in kvmstat-agent-labels.service @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kvmstat-agent-labels.service DESTINATION lib/systemd/system
	COMPONENT kvmstat-agent)
install(FILES grafana-dashboard.json DESTINATION share/kvmstat COMPONENT kvmstat-agg)
