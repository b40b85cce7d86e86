# The program and the library find their helpers by a relative path, so an installed tree can be moved.
set(helper_destination ${CMAKE_INSTALL_LIBEXECDIR}/gsymfs)
file(RELATIVE_PATH helper_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/gsymfs)
file(RELATIVE_PATH library_helper_folder ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/gsymfs)
add_compile_definitions(GSYMFS_HELPER_FOLDER="${helper_folder}"
                        GSYMFS_LIBRARY_HELPER_FOLDER="${library_helper_folder}")

gsymfs_part(gsymfs_worker resolve/worker)
target_link_libraries(gsymfs_worker PUBLIC gsymfs_convert gsymfs_dump
                      PRIVATE PkgConfig::libseccomp PkgConfig::libxxhash)

gsymfs_part(gsymfs-worker PROGRAM resolve/worker/program)
# Once confined it can open no library, so it starts with those that any input may need.
# dpkg-shlibdeps finds them here too.
target_link_options(gsymfs-worker PRIVATE LINKER:--no-as-needed)
target_link_libraries(gsymfs-worker PRIVATE gsymfs_worker PkgConfig::libdeflate PkgConfig::libisal
                      PkgConfig::liblzma PkgConfig::libplist PkgConfig::libzstd PkgConfig::zlib)

gsymfs_part(gsymfs_resolve resolve resolve/common resolve/control resolve/fleet resolve/ids
            resolve/jobs resolve/paths resolve/results resolve/wishes)
target_link_libraries(gsymfs_resolve PUBLIC gsymfs_worker gsymfs_discovery gsymfs_cache
                      PkgConfig::libxxhash)

find_library(IBERTY iberty REQUIRED)
gsymfs_part(gsymfs_symbolize symbolize symbolize/demangler)
target_link_libraries(gsymfs_symbolize PUBLIC gsymfs_resolve ${IBERTY})

gsymfs_part(gsymfs-demangler PROGRAM symbolize/demangler/program)
target_link_libraries(gsymfs-demangler PRIVATE gsymfs_symbolize)

# The code is generated with the build files, so that linters find its header before any build.
# protobuf-c is linked in where it can be, which spares every other command from loading it.
find_program(PROTOC NAMES protoc-c protoc REQUIRED)
find_library(PROTOBUF_C NAMES libprotobuf-c.a protobuf-c HINTS ${libprotobuf_LIBDIR} REQUIRED)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated}/fresh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tools/profiles/pprof.proto)
execute_process(COMMAND ${PROTOC} --c_out=${generated}/fresh pprof.proto COMMAND_ERROR_IS_FATAL ANY
                WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/tools/profiles)
# Or each run of CMake would relink the program, also while tests are using it.
foreach(name pprof.pb-c.c pprof.pb-c.h)
  file(COPY_FILE ${generated}/fresh/${name} ${generated}/${name} ONLY_IF_DIFFERENT)
endforeach()
add_library(gsymfs_pprof STATIC ${generated}/pprof.pb-c.c)
target_include_directories(gsymfs_pprof SYSTEM PUBLIC ${generated} ${libprotobuf_INCLUDE_DIRS})
target_link_libraries(gsymfs_pprof PUBLIC ${PROTOBUF_C})

gsymfs_part(gsymfs_tools tools tools/addr2line tools/batch tools/dumps tools/files tools/frames
            tools/logs tools/logs/formats tools/profiles tools/run tools/symbolizer)
gsymfs_loads(gsymfs_tools libdebuginfod)
target_link_libraries(gsymfs_tools PUBLIC gsymfs_symbolize PRIVATE gsymfs_pprof)

# YAJL is linked in where it can be.
find_library(YAJL NAMES libyajl_s.a yajl REQUIRED)
gsymfs_part(gsymfs_http http http/wire)
gsymfs_loads(gsymfs_http libmicrohttpd)
target_link_libraries(gsymfs_http PUBLIC gsymfs_tools PRIVATE ${YAJL})

gsymfs_part(gsymfs_library SHARED library)
target_link_libraries(gsymfs_library PRIVATE gsymfs_symbolize)
# To bind a symbol at its first call takes more stack than a lookup in a signal handler may have.
target_link_options(gsymfs_library PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,now)
add_dependencies(gsymfs_library gsymfs-demangler)
target_include_directories(gsymfs_library INTERFACE library)
set_target_properties(gsymfs_library PROPERTIES OUTPUT_NAME gsymfs VERSION ${PROJECT_VERSION}
                      SOVERSION 0 PUBLIC_HEADER ${CMAKE_CURRENT_SOURCE_DIR}/library/gsymfs.h)

gsymfs_part(gsymfs_keeper mount/keeper)
target_link_libraries(gsymfs_keeper PRIVATE gsymfs_base)
gsymfs_part(gsymfs-keeper PROGRAM mount/keeper/program)
target_link_libraries(gsymfs-keeper PRIVATE gsymfs_keeper)

gsymfs_part(gsymfs_mount mount/fuse mount/life mount/names mount/service)
target_link_libraries(gsymfs_mount PUBLIC gsymfs_resolve gsymfs_keeper PRIVATE PkgConfig::fuse3)

gsymfs_part(gsymfs PROGRAM cli)
target_link_libraries(gsymfs PRIVATE gsymfs_http gsymfs_mount)
add_dependencies(gsymfs gsymfs-worker gsymfs-keeper gsymfs-demangler)

# Under the names in bin/ the program stands in for other tools. Under those in tools/ it starts them.
function(link_stand_ins folder program)
  file(MAKE_DIRECTORY ${folder}/bin)
  foreach(name addr2line llvm-addr2line llvm-symbolizer)
    file(CREATE_LINK ${program} ${folder}/bin/${name} SYMBOLIC)
  endforeach()
  foreach(name eu-addr2line eu-stack gdb lldb perf valgrind)
    file(MAKE_DIRECTORY ${folder}/tools/${name})
    file(CREATE_LINK ../${program} ${folder}/tools/${name}/${name} SYMBOLIC)
  endforeach()
endfunction()
link_stand_ins(${PROJECT_BINARY_DIR}/libexec/gsymfs ../../../gsymfs)

add_subdirectory(packaging)
