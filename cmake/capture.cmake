# The capturing side, with the BPF programs that it embeds.

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(bpf_arch x86)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(bpf_arch arm64)
else()
  message(FATAL_ERROR "Capture needs x86-64 or arm64. -DSIDELIGHT_CAPTURE=OFF builds a reader.")
endif()

find_program(BPF_CLANG clang REQUIRED)
find_program(BPF_STRIP NAMES llvm-strip llvm-strip-14 REQUIRED)
find_program(BPFTOOL bpftool PATHS /usr/sbin REQUIRED)
set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# Each bpf/NAME.bpf.c is one object, loaded only if its source is in use, through NAME.skel.h.
file(GLOB bpf_sources CONFIGURE_DEPENDS bpf/*.bpf.c)
file(GLOB bpf_headers CONFIGURE_DEPENDS bpf/*.h vmlinux/*.h)
foreach(source ${bpf_sources})
  get_filename_component(name ${source} NAME_WE)
  set(object ${generated}/${name}.bpf.o)
  add_custom_command(OUTPUT ${generated}/${name}.skel.h
    COMMAND ${BPF_CLANG} -target bpf -mcpu=v2 -O2 -g -Wall $<$<BOOL:${SIDELIGHT_WERROR}>:-Werror>
      -D__TARGET_ARCH_${bpf_arch} -I${PROJECT_SOURCE_DIR}/vmlinux -c ${source} -o ${object}
    COMMAND ${BPF_STRIP} -g ${object}
    COMMAND ${BPFTOOL} gen skeleton ${object} name ${name}_bpf > ${generated}/${name}.skel.h
    DEPENDS ${source} ${bpf_headers}
    COMMENT "Building BPF object ${name}"
    COMMAND_EXPAND_LISTS)
  list(APPEND skeletons ${generated}/${name}.skel.h)
endforeach()

# System call names, from the C library's list for the target architecture.
execute_process(COMMAND ${CMAKE_C_COMPILER} -E -dM -include sys/syscall.h -x c /dev/null
  OUTPUT_VARIABLE syscall_macros)
string(REGEX MATCHALL "#define SYS_[a-z0-9_]+" syscall_names "${syscall_macros}")
list(SORT syscall_names)
list(TRANSFORM syscall_names REPLACE "#define SYS_(.*)" "[SYS_\\1] = \"\\1\",\n")
string(JOIN "" syscall_names ${syscall_names})
file(CONFIGURE OUTPUT ${generated}/syscall_names.inc CONTENT "${syscall_names}")

file(GLOB_RECURSE capture_sources CONFIGURE_DEPENDS
  user/capture/*.c user/sources/*.c user/target/*.c)
add_library(capture OBJECT ${capture_sources} ${skeletons})
target_compile_definitions(capture PUBLIC _GNU_SOURCE)
target_include_directories(capture PUBLIC bpf)
target_include_directories(capture SYSTEM PRIVATE ${generated})
find_package(Threads REQUIRED)
target_link_libraries(capture PUBLIC reading Threads::Threads)
sidelight_link(capture bpf dw elf iberty capstone z lzma bz2)
