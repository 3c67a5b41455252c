# One cmocka program for each file. Those in the capturing side's folders need its code.
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
if(SIDELIGHT_CAPTURE)
  file(GLOB capture_tests CONFIGURE_DEPENDS
    kernel/test_*.c probes/test_*.c capture/test_*.c sources/test_*.c target/test_*.c
    remote/test_*.c cli/test_*.c)
endif()
file(GLOB support CONFIGURE_DEPENDS support/*.c)

add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC support)
target_link_libraries(test_support PUBLIC reading)
sidelight_link(test_support cmocka)

foreach(source ${tests} ${capture_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  if(source IN_LIST capture_tests)
    target_link_libraries(${name} PRIVATE capture)
  endif()
  # The commands are in no library, so a test in cli/ is built with the file that it is named after.
  if(source MATCHES "/cli/test_([a-z_]+\\.c)$")
    target_sources(${name} PRIVATE ${PROJECT_SOURCE_DIR}/user/cli/${CMAKE_MATCH_1})
  endif()
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()
