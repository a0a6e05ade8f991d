# The Debian packages: chordkv, with the programs and the service, and libchordkv-dev.

# Only in the package: a plain install leaves /etc and the system's services alone.
set(service COMPONENT service EXCLUDE_FROM_ALL)
install(FILES chordd.conf DESTINATION /etc/chordkv ${service})
install(FILES chordd.service DESTINATION lib/systemd/system ${service})
install(FILES chordkv.sysusers DESTINATION lib/sysusers.d RENAME chordkv.conf ${service})

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The ChordKV maintainers" CACHE STRING "The packages' Maintainer field")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_COMPONENTS_ALL programs service client)
set(CPACK_COMPONENT_PROGRAMS_GROUP node)
set(CPACK_COMPONENT_SERVICE_GROUP node)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)

set(CPACK_DEBIAN_NODE_PACKAGE_NAME chordkv)
set(CPACK_DEBIAN_NODE_PACKAGE_SECTION database)
set(CPACK_DEBIAN_NODE_DESCRIPTION
  "The node chordd with its systemd service, the command line chord, and the\ntest tools chord-sim and chord-chaos.")
set(CPACK_DEBIAN_NODE_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_NODE_PACKAGE_DEPENDS "systemd | systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_NODE_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_NODE_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/)
set(CPACK_DEBIAN_NODE_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_CLIENT_PACKAGE_NAME libchordkv-dev)
set(CPACK_DEBIAN_CLIENT_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_CLIENT_DESCRIPTION "The C++ client: headers, static libraries and a CMake package.")
set(CPACK_DEBIAN_CLIENT_PACKAGE_DEPENDS
  "libabsl-dev, libfmt-dev, libgrpc++-dev, libprotobuf-dev, libssl-dev, libxxhash-dev, pkg-config, protobuf-compiler-grpc")

include(CPack)
