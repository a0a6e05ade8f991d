find_package(OpenSSL REQUIRED)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

set(page api.js app.js dom.js geometry.js icon.svg index.html inspector.js model.js panels.js
         ring.css ring.js style.css)
list(TRANSFORM page PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/page/)
add_custom_command(OUTPUT page.cc DEPENDS ${page} embed.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=page.cc "-DFILES=${page}" -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)

chord_library(chord_http
  SOURCES access.cc dashboard.cc listener.cc metrics.cc ring_picture.cc service.cc
          ${CMAKE_CURRENT_BINARY_DIR}/page.cc
  DEPS chord_core chord_event_loop chord_json chord_rpc Boost::headers OpenSSL::SSL
       PkgConfig::prometheus spdlog::spdlog)
