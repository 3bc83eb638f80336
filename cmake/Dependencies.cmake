find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto>=3.0)
pkg_check_modules(SSL REQUIRED IMPORTED_TARGET libssl>=3.0)
pkg_check_modules(UV REQUIRED IMPORTED_TARGET libuv>=1.44)
pkg_check_modules(NGHTTP2 REQUIRED IMPORTED_TARGET libnghttp2>=1.52)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(URIPARSER REQUIRED IMPORTED_TARGET liburiparser)

# Only its headers: the library is loaded when a layer asks for it.
if(HOPSEAL_GNUTLS)
  pkg_check_modules(GNUTLS gnutls>=3.7)
endif()

# Distributions backport nghttp2's limits on floods, so its version does not tell.
include(CheckSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::NGHTTP2)
foreach(limit stream_reset_rate_limit max_continuations)
  check_symbol_exists(nghttp2_option_set_${limit} nghttp2/nghttp2.h NGHTTP2_HAS_${limit})
  if(NOT NGHTTP2_HAS_${limit})
    message(FATAL_ERROR "nghttp2 lacks nghttp2_option_set_${limit}, a defence against floods: "
                        "install your distribution's updates, or nghttp2 1.61 or later")
  endif()
endforeach()
unset(CMAKE_REQUIRED_LIBRARIES)

pkg_check_modules(LLHTTP QUIET IMPORTED_TARGET libllhttp>=9.2.1)
if(LLHTTP_FOUND)
  add_library(llhttp INTERFACE)
  target_link_libraries(llhttp INTERFACE PkgConfig::LLHTTP)
else()
  # Debian 12 ships llhttp only as C sources.
  find_path(LLHTTP_SOURCE_DIR llhttp.c PATHS /usr/share/llhttp)
  find_path(LLHTTP_INCLUDE_DIR llhttp.h PATHS /usr/share/include/llhttp /usr/share/llhttp)
  if(NOT LLHTTP_SOURCE_DIR OR NOT LLHTTP_INCLUDE_DIR)
    message(FATAL_ERROR "llhttp not found: install libllhttp-dev, or node-llhttp on Debian 12")
  endif()
  add_library(llhttp STATIC ${LLHTTP_SOURCE_DIR}/llhttp.c ${LLHTTP_SOURCE_DIR}/api.c
                            ${LLHTTP_SOURCE_DIR}/http.c)
  target_include_directories(llhttp SYSTEM PUBLIC ${LLHTTP_INCLUDE_DIR})
  target_compile_definitions(llhttp PUBLIC LLHTTP_STRICT_MODE=1)
endif()
