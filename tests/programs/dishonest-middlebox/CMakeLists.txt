# scripts/demo runs it too, so it needs nothing else of the tests. Without them, it is built only
# when it is asked for by name. It is never installed.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(dishonest-middlebox ${sources})
target_link_libraries(dishonest-middlebox PRIVATE common)
if(NOT HOPSEAL_TESTS)
  set_target_properties(dishonest-middlebox PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
