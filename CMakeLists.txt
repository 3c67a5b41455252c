cmake_minimum_required(VERSION 3.18)
project(sidelight VERSION 0.3.0 LANGUAGES C)

option(SIDELIGHT_CAPTURE "Build the commands that trace; OFF builds a portable reader" ON)
option(SIDELIGHT_STATIC "Link a fully static binary" OFF)
option(SIDELIGHT_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(SIDELIGHT_WERROR "Treat warnings as errors" OFF)
option(SIDELIGHT_TESTS "Build the unit tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2
  -Wno-unused-parameter -Wno-missing-field-initializers $<$<BOOL:${SIDELIGHT_WERROR}>:-Werror>)
if(SIDELIGHT_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=address,undefined)
endif()
if(SIDELIGHT_STATIC)
  set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
  add_link_options(-static)
endif()

# Links `target` with each library, or names the one that is missing.
function(sidelight_link target)
  foreach(name ${ARGN})
    find_library(LIB_${name} NAMES ${name} ${name}_s) # as yajl names its archive
    if(NOT LIB_${name})
      message(FATAL_ERROR "lib${name} is missing. On Debian, scripts/setup installs it.")
    endif()
    target_link_libraries(${target} PUBLIC ${LIB_${name}})
  endforeach()
endfunction()

# The reading side: portable C that knows nothing of BPF, /proc or root.
file(GLOB_RECURSE reading_sources CONFIGURE_DEPENDS
  user/base/*.c user/trace/*.c user/import/*.c user/job/*.c user/analysis/*.c user/export/*.c)
add_library(reading STATIC ${reading_sources})
target_include_directories(reading PUBLIC user)
target_compile_definitions(reading PUBLIC SIDELIGHT_VERSION="${PROJECT_VERSION}")
sidelight_link(reading zstd sqlite3 yajl z)
find_package(Threads REQUIRED)
target_link_libraries(reading PUBLIC Threads::Threads m) # after SQLite, which needs it in a static link
include(cmake/html.cmake)

file(GLOB cli_sources CONFIGURE_DEPENDS user/cli/*.c)
if(NOT SIDELIGHT_CAPTURE)
  list(FILTER cli_sources EXCLUDE REGEX "/(record|profile|check|status|stacks|monitor|snapshot|top|why|agent|nodes)[^/]*$")
endif()
add_executable(sidelight user/main.c ${cli_sources})
target_compile_definitions(sidelight PRIVATE SIDELIGHT_CAPTURE=$<BOOL:${SIDELIGHT_CAPTURE}>)
target_link_libraries(sidelight PRIVATE reading)
install(TARGETS sidelight)
include(cmake/install.cmake)

if(SIDELIGHT_CAPTURE)
  include(cmake/capture.cmake)
  target_link_libraries(sidelight PRIVATE capture)
endif()

if(SIDELIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
