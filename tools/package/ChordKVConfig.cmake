# find_package(ChordKV) gives the target ChordKV::client.
include(CMakeFindDependencyMacro)

find_dependency(Threads)
find_dependency(OpenSSL 3.0)
find_dependency(absl CONFIG)
# Debian's Protobuf has only the module; newer releases work only through their config package.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_dependency(Protobuf MODULE)
endif()
find_dependency(gRPC CONFIG)
find_dependency(fmt CONFIG)
find_dependency(PkgConfig)
pkg_check_modules(xxhash QUIET IMPORTED_TARGET libxxhash)
if(NOT xxhash_FOUND)
  set(ChordKV_FOUND FALSE)
  set(ChordKV_NOT_FOUND_MESSAGE "ChordKV needs xxHash, and pkg-config doesn't find libxxhash")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/ChordKVTargets.cmake")
