cmake_minimum_required(VERSION 3.19)
project(hopseal VERSION 0.2.0 LANGUAGES C)

option(HOPSEAL_TESTS "Build the unit tests and the test programs" OFF)
option(HOPSEAL_FUZZ "With the tests, link the libFuzzer targets; needs clang" OFF)
option(HOPSEAL_WERROR "Treat warnings as errors" OFF)
option(HOPSEAL_GNUTLS "Let inner layers run on GnuTLS, if its headers are found" ON)
option(HOPSEAL_MODSECURITY "Build the modsecurity filter, if its headers are found" ON)
set(HOPSEAL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
# A machine has one policy, so its folder does not follow the prefix.
set(CMAKE_INSTALL_SYSCONFDIR /etc CACHE PATH "The folder that holds hopseal/")
include(GNUInstallDirs)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

if(HOPSEAL_SANITIZE)
  include(cmake/Sanitizers.cmake)
else()
  include(cmake/Hardening.cmake)
endif()

# The hot path is many small functions in many files.
if(NOT DEFINED CMAKE_INTERPROCEDURAL_OPTIMIZATION AND NOT HOPSEAL_SANITIZE AND NOT HOPSEAL_TESTS
   AND NOT CMAKE_BUILD_TYPE STREQUAL Debug)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
endif()
add_compile_options(-fno-plt)

include(cmake/Dependencies.cmake)

set_source_files_properties(src/client/policy/machine.c PROPERTIES
  COMPILE_DEFINITIONS HOPSEAL_SYSCONFDIR="${CMAKE_INSTALL_FULL_SYSCONFDIR}")

# Set after the dependencies, so that llhttp's sources are not held to our warnings.
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla $<$<BOOL:${HOPSEAL_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 OPENSSL_API_COMPAT=30000
                        OPENSSL_NO_DEPRECATED HOPSEAL_VERSION="${PROJECT_VERSION}")

include(cmake/Common.cmake)

# All of a program but main() is a library, so that unit tests can link it.
foreach(program client middlebox server)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${program}/*.c)
  list(FILTER sources EXCLUDE REGEX "/(main\\.c$|socket/library/)")
  if(HOPSEAL_MODSECURITY AND MODSECURITY_FOUND)
    list(FILTER sources EXCLUDE REGEX "/modsecurity/absent\\.c$")
  elseif(program STREQUAL middlebox)
    list(FILTER sources EXCLUDE REGEX "/middlebox/modsecurity/[^/]*$")
    list(APPEND sources src/middlebox/modsecurity/absent.c)
  endif()
  if(sources)
    add_library(${program} STATIC ${sources})
    target_link_libraries(${program} PUBLIC common)
    list(APPEND program_libraries ${program})
  endif()
  file(GLOB main CONFIGURE_DEPENDS src/${program}/main.c)
  if(main)
    add_executable(hopseal-${program} ${main})
    target_link_libraries(hopseal-${program} PRIVATE ${program})
  endif()
endforeach()

target_link_libraries(middlebox PUBLIC PkgConfig::LIBCRYPT)
if(HOPSEAL_MODSECURITY AND MODSECURITY_FOUND)
  target_include_directories(middlebox SYSTEM PRIVATE ${MODSECURITY_INCLUDE_DIRS})
endif()

include(cmake/Socket.cmake)
if(NOT HOPSEAL_SANITIZE)
  include(cmake/Install.cmake)
endif()
add_subdirectory(bench)
add_subdirectory(tests/programs/dishonest-middlebox)
# One target, because Make builds a list of them one after another.
add_custom_target(demo DEPENDS hopseal-client hopseal-middlebox hopseal-server dishonest-middlebox)

if(HOPSEAL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
