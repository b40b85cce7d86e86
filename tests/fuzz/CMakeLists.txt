# A project of its own, because all of the product must be built for coverage. See ./run.
cmake_minimum_required(VERSION 3.22)
project(gsymfs_fuzz LANGUAGES C)

set(product ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(GSYMFS_SANITIZE address,undefined,fuzzer-no-link CACHE STRING "" FORCE)
add_subdirectory(${product} product EXCLUDE_FROM_ALL)

include_directories(${product})
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Werror -fsanitize=address,undefined,fuzzer
                    -fno-sanitize-recover=all)
add_link_options(-fsanitize=address,undefined,fuzzer)

# What the target NAME needs beyond the converter is listed in NAME_sources.
set(name_sources ${product}/fs/resolve/common/name.c)

file(GLOB targets CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} fuzz_*.c)
list(TRANSFORM targets REPLACE "^fuzz_(.*)\\.c$" "\\1")
foreach(target ${targets})
  add_executable(fuzz_${target} fuzz_${target}.c harness.c ${${target}_sources})
  target_link_libraries(fuzz_${target} PRIVATE gsymfs_convert)
endforeach()
target_link_libraries(fuzz_logs PRIVATE gsymfs_tools)
target_link_libraries(fuzz_http PRIVATE gsymfs_http)
target_link_libraries(fuzz_dump PRIVATE gsymfs_dump)
