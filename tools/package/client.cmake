# Installs ChordKV::client for find_package. Its libraries and headers are found by following what
# it links and what its two public headers include.
include(CMakePackageConfigHelpers)

set(include_dir ${CMAKE_INSTALL_INCLUDEDIR}/chordkv)
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ChordKV)

function(chord_install_library library)
  if(NOT TARGET ${library})
    return()
  endif()
  get_target_property(imported ${library} IMPORTED)
  get_target_property(installed ${library} CHORD_INSTALLED)
  if(imported OR installed)
    return()
  endif()
  string(REGEX REPLACE "^chord_" "" name ${library})
  set_target_properties(${library} PROPERTIES CHORD_INSTALLED ON EXPORT_NAME ${name})
  install(TARGETS ${library} EXPORT ChordKVTargets
    ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/chordkv COMPONENT client
    INCLUDES DESTINATION ${include_dir})
  get_target_property(dependencies ${library} LINK_LIBRARIES)
  foreach(dependency IN LISTS dependencies)
    chord_install_library(${dependency})
  endforeach()
endfunction()

function(chord_install_header header)
  set(path ${PROJECT_SOURCE_DIR}/${header})
  get_property(installed DIRECTORY PROPERTY CMAKE_CONFIGURE_DEPENDS)
  if(NOT EXISTS ${path} OR path IN_LIST installed)
    return()
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${path} DESTINATION ${include_dir}/${folder} COMPONENT client)
  file(STRINGS ${path} lines REGEX "^#include \"")
  foreach(line IN LISTS lines)
    string(REGEX REPLACE "^#include \"([^\"]+)\".*" "\\1" included "${line}")
    chord_install_header(${included})
  endforeach()
endfunction()

chord_install_library(chord_client)
chord_install_header(client/client.h)
chord_install_header(client/admin.h)
install(DIRECTORY ${PROJECT_BINARY_DIR}/proto/chord/v1 DESTINATION ${include_dir}/chord
  COMPONENT client FILES_MATCHING PATTERN "*.h")

install(EXPORT ChordKVTargets NAMESPACE ChordKV:: DESTINATION ${config_dir} COMPONENT client)
write_basic_package_version_file(ChordKVConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ChordKVConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/ChordKVConfigVersion.cmake
  DESTINATION ${config_dir} COMPONENT client)
