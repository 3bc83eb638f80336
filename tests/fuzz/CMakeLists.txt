# NAME.c is the libFuzzer target fuzz-NAME, which scripts/fuzz builds and runs.
file(GLOB targets CONFIGURE_DEPENDS *.c)
file(GLOB harness_sources CONFIGURE_DEPENDS harness/*.c)
list(APPEND harness_sources ../support/confirmed.c ../support/parties.c ../support/pki.c
     ../support/talk.c ../support/trip.c ../support/unit.c ../support/wire.c)

if(NOT HOPSEAL_FUZZ)
  # Never built; it tells clang-tidy how to compile these files.
  list(FILTER harness_sources EXCLUDE REGEX "/support/")
  add_library(fuzz-sources OBJECT EXCLUDE_FROM_ALL ${targets} ${harness_sources})
  target_link_libraries(fuzz-sources PRIVATE support)
  return()
endif()

add_library(harness STATIC ${harness_sources})
target_include_directories(harness PUBLIC ..)
target_link_libraries(harness PUBLIC middlebox server PkgConfig::CMOCKA)
target_link_options(harness PUBLIC -fsanitize=fuzzer LINKER:--undefined=LLVMFuzzerInitialize)

foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(fuzz-${name} ${source})
  target_link_libraries(fuzz-${name} PRIVATE harness)
endforeach()
target_link_options(fuzz-config PRIVATE LINKER:--wrap=config_path,--wrap=node_path,--wrap=getaddrinfo)
target_link_libraries(fuzz-decoder PRIVATE PkgConfig::BROTLIENC)
target_sources(fuzz-socks PRIVATE ${PROJECT_SOURCE_DIR}/src/client/local/socks.c)
target_sources(fuzz-known_origins PRIVATE ${PROJECT_SOURCE_DIR}/src/client/trust/known_file.c
               ${PROJECT_SOURCE_DIR}/src/client/trust/pins.c)
target_sources(fuzz-socket_query PRIVATE ${PROJECT_SOURCE_DIR}/src/client/socket/daemon/query.c)
target_include_directories(fuzz-socket_query PRIVATE ${PROJECT_SOURCE_DIR}/include)
file(GLOB summary_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/client/summary/*.c)
list(FILTER summary_sources EXCLUDE REGEX "/command\\.c$")
target_sources(fuzz-summary PRIVATE ${summary_sources} ${PROJECT_SOURCE_DIR}/src/client/ui/canvas.c)
get_target_property(game_sources game SOURCES)
target_sources(fuzz-adversary PRIVATE ${game_sources})
target_link_options(fuzz-adversary PRIVATE $<TARGET_PROPERTY:game,INTERFACE_LINK_OPTIONS>)
