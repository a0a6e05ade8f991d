# What `cmake --install` installs, in the components `programs` and `client`.
include(GNUInstallDirs)
include(client.cmake)

if(NOT CHORD_BUILD_PROGRAMS)
  return()
endif()

# Side by side, since chord and chord-chaos start the chordd next to them.
install(TARGETS chordd chord chord-sim chord-chaos COMPONENT programs)
set(doc_dir ${CMAKE_INSTALL_DATAROOTDIR}/doc/chordkv)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md
  DESTINATION ${doc_dir} COMPONENT programs)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${doc_dir} RENAME copyright COMPONENT programs)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${doc_dir} COMPONENT programs)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/proto/chord/v1
  DESTINATION ${CMAKE_INSTALL_DATADIR}/chordkv/proto/chord COMPONENT programs)
install(FILES chordd.conf chordd.service chordkv.sysusers
  DESTINATION ${CMAKE_INSTALL_DATADIR}/chordkv COMPONENT programs)

if(PROJECT_IS_TOP_LEVEL)
  include(deb.cmake)
endif()
