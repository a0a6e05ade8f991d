# Someone else's project. It uses an installed ChordKV, or fetches the one at CHORDKV_URL.
cmake_minimum_required(VERSION 4.4)
project(App LANGUAGES CXX)

if(CHORDKV_URL)
  include(FetchContent)
  FetchContent_Declare(ChordKV GIT_REPOSITORY ${CHORDKV_URL} GIT_TAG main)
  FetchContent_MakeAvailable(ChordKV)
else()
  find_package(ChordKV 0.1 REQUIRED)
endif()

add_executable(app app.cc)
target_link_libraries(app PRIVATE ChordKV::client)
install(TARGETS app)
