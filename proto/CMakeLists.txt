# chord_proto(NAME [GRPC] [ROOT dir] PROTOS ... DEPS ...) builds the messages of PROTOS or, with
# GRPC, their services. They are apart so that the pure layers don't link gRPC.
function(chord_proto name)
  cmake_parse_arguments(ARG "GRPC" "ROOT" "PROTOS;DEPS" ${ARGN})
  if(NOT ARG_ROOT)
    set(ARG_ROOT ${CMAKE_CURRENT_SOURCE_DIR})
  endif()
  set(out ${CMAKE_CURRENT_BINARY_DIR})
  if(ARG_GRPC)
    set(suffix grpc.pb)
    set(flags --grpc_out=${out} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
    set(runtime gRPC::grpc++)
  else()
    set(suffix pb)
    set(flags --cpp_out=${out})
    set(runtime protobuf::libprotobuf)
  endif()
  foreach(proto ${ARG_PROTOS})
    add_custom_command(OUTPUT ${out}/${proto}.${suffix}.cc ${out}/${proto}.${suffix}.h
      COMMAND protobuf::protoc -I ${ARG_ROOT} ${flags} ${proto}.proto
      DEPENDS ${ARG_ROOT}/${proto}.proto VERBATIM)
    list(APPEND sources ${out}/${proto}.${suffix}.cc)
  endforeach()
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} SYSTEM PUBLIC $<BUILD_INTERFACE:${out}>)
  target_link_libraries(${name} PUBLIC ${ARG_DEPS} ${runtime})
endfunction()

chord_proto(chord_api_proto PROTOS chord/v1/ring chord/v1/kv chord/v1/admin)
chord_proto(chord_api_grpc GRPC PROTOS chord/v1/kv chord/v1/admin DEPS chord_api_proto)

if(NOT CHORD_BUILD_PROGRAMS)
  return()
endif()

find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATH_SUFFIXES share/grpc-proto
  PATHS /usr /usr/local REQUIRED)
chord_proto(chord_peer_proto DEPS chord_api_proto
  PROTOS chord/peer/routing chord/peer/replication chord/peer/peer chord/peer/stored)
chord_proto(chord_health_proto ROOT ${GRPC_PROTO_DIR} PROTOS grpc/health/v1/health)
chord_proto(chord_health_grpc GRPC ROOT ${GRPC_PROTO_DIR} PROTOS grpc/health/v1/health
  DEPS chord_health_proto)
