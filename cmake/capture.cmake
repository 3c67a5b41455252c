# The capturing side, with the BPF programs that it embeds.

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(bpf_arch x86)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(bpf_arch arm64)
else()
  message(FATAL_ERROR "Capture needs x86-64 or arm64. -DSIDELIGHT_CAPTURE=OFF builds a reader.")
endif()

find_program(BPF_CLANG clang REQUIRED)
find_program(BPFTOOL bpftool PATHS /usr/sbin REQUIRED)
set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# Links `sources` into one BPF object and embeds it as NAME.skel.h.
file(GLOB_RECURSE bpf_headers CONFIGURE_DEPENDS bpf/*.h vmlinux/*.h)
function(sidelight_bpf_object name)
  foreach(source ${ARGN})
    get_filename_component(part ${source} NAME_WE)
    set(object ${generated}/${name}.${part}.o)
    add_custom_command(OUTPUT ${object}
      COMMAND ${BPF_CLANG} -target bpf -mcpu=v2 -O2 -g -Wall $<$<BOOL:${SIDELIGHT_WERROR}>:-Werror>
        -D__TARGET_ARCH_${bpf_arch} -I${PROJECT_SOURCE_DIR}/vmlinux -I${PROJECT_SOURCE_DIR}/bpf
        -c ${source} -o ${object}
      DEPENDS ${source} ${bpf_headers}
      COMMAND_EXPAND_LISTS)
    list(APPEND objects ${object})
  endforeach()
  set(linked ${generated}/${name}.bpf.o)
  set(skeleton ${generated}/${name}.skel.h)
  add_custom_command(OUTPUT ${skeleton}
    COMMAND ${BPFTOOL} gen object ${linked} ${objects}
    COMMAND echo "// NOLINTBEGIN" > ${skeleton}
    COMMAND ${BPFTOOL} gen skeleton ${linked} name ${name}_bpf >> ${skeleton}
    COMMAND echo "// NOLINTEND" >> ${skeleton}
    DEPENDS ${objects})
  set(skeletons ${skeletons} ${skeleton} PARENT_SCOPE)
endfunction()

# bpf/core/ is always loaded. Each other file is an object of its own, loaded when it is needed.
file(GLOB core_sources CONFIGURE_DEPENDS bpf/core/*.bpf.c)
sidelight_bpf_object(core ${core_sources})
file(GLOB bpf_sources CONFIGURE_DEPENDS bpf/*/*.bpf.c)
list(REMOVE_ITEM bpf_sources ${core_sources})
foreach(source ${bpf_sources})
  get_filename_component(name ${source} NAME_WE)
  sidelight_bpf_object(${name} ${source})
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
  user/kernel/*.c user/probes/*.c user/capture/*.c user/sources/*.c user/target/*.c
  user/monitor/*.c user/remote/*.c)
add_library(capture OBJECT ${capture_sources} ${skeletons})
target_compile_definitions(capture PUBLIC _GNU_SOURCE)
target_include_directories(capture PUBLIC bpf)
target_include_directories(capture SYSTEM PRIVATE ${generated})
target_link_libraries(capture PUBLIC reading)
sidelight_link(capture event_extra event_core bpf dw elf iberty capstone z lzma bz2)
