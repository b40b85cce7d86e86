cmake_minimum_required(VERSION 3.22)
project(gsymfs VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "A filesystem that serves debug information as GSYM files")

include(GNUInstallDirs)

option(GSYMFS_TESTS "Build the tests, which need Check" OFF)
option(GSYMFS_WERROR "Treat compiler warnings as errors" OFF)
set(GSYMFS_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 GSYMFS_VERSION="${PROJECT_VERSION}")
add_compile_options(-ffunction-sections -fdata-sections -fstack-protector-strong)
add_link_options(LINKER:--gc-sections LINKER:--as-needed LINKER:-z,relro)
if(GSYMFS_SANITIZE)
  add_compile_options(-fsanitize=${GSYMFS_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${GSYMFS_SANITIZE})
  add_compile_definitions(GSYMFS_SANITIZED)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
foreach(module expat fuse3>=3.14 jansson libarchive libcurl libdeflate libdw>=0.188 libisal
               liblz4 liblzma libplist-2.0 libprotobuf-c libseccomp libxxhash libzstd sqlite3 zlib
               libdebuginfod libmicrohttpd)
  string(REGEX REPLACE "[->].*" "" name ${module})
  pkg_check_modules(${name} REQUIRED IMPORTED_TARGET ${module})
endforeach()

# Declares a part of the product, made of the C files in the given folders. It is a static
# library unless it is marked SHARED or PROGRAM.
function(gsymfs_part name)
  cmake_parse_arguments(is "SHARED;PROGRAM" "" "" ${ARGN})
  list(TRANSFORM is_UNPARSED_ARGUMENTS APPEND /*.c OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  if(is_PROGRAM)
    add_executable(${name} ${sources})
  elseif(is_SHARED)
    add_library(${name} SHARED ${sources})
  else()
    add_library(${name} STATIC ${sources})
  endif()
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes
                         -Wmissing-prototypes $<$<BOOL:${GSYMFS_WERROR}>:-Werror>)
endfunction()

# Gives a part, and those that use it, the headers of libraries that it opens with load_library.
function(gsymfs_loads name)
  foreach(library ${ARGN})
    target_include_directories(${name} SYSTEM PUBLIC ${${library}_INCLUDE_DIRS})
  endforeach()
endfunction()

add_subdirectory(convert)
add_subdirectory(discovery)
add_subdirectory(cache)
add_subdirectory(fs)

if(GSYMFS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
