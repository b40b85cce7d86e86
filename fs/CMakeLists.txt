gsymfs_part(gsymfs_local local)
target_link_libraries(gsymfs_local PUBLIC gsymfs_convert gsymfs_discovery)

find_library(IBERTY iberty REQUIRED)
gsymfs_part(gsymfs_symbolize symbolize symbolize/logs)
target_link_libraries(gsymfs_symbolize PUBLIC gsymfs_local PRIVATE PkgConfig::libxxhash ${IBERTY})

gsymfs_part(gsymfs_library SHARED library)
target_link_libraries(gsymfs_library PRIVATE gsymfs_symbolize)
target_link_options(gsymfs_library PRIVATE LINKER:--exclude-libs,ALL)
target_include_directories(gsymfs_library INTERFACE library)
set_target_properties(gsymfs_library PROPERTIES OUTPUT_NAME gsymfs VERSION ${PROJECT_VERSION}
                      SOVERSION 0 PUBLIC_HEADER ${CMAKE_CURRENT_SOURCE_DIR}/library/gsymfs.h)

gsymfs_part(gsymfs_worker worker)
target_link_libraries(gsymfs_worker PUBLIC gsymfs_convert PRIVATE PkgConfig::libseccomp)

gsymfs_part(gsymfs-worker PROGRAM worker/program)
target_link_libraries(gsymfs-worker PRIVATE gsymfs_worker PkgConfig::libxxhash)

gsymfs_part(gsymfs_keeper keeper)
gsymfs_part(gsymfs-keeper PROGRAM keeper/program)
target_link_libraries(gsymfs-keeper PRIVATE gsymfs_keeper)

# The program finds its worker and its keeper by a relative path, so an installed tree can be moved.
set(helper_destination ${CMAKE_INSTALL_LIBEXECDIR}/gsymfs)
file(RELATIVE_PATH helper_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/gsymfs)
gsymfs_part(gsymfs_service service service/common service/control service/jobs service/names
            service/resolve service/texts)
target_compile_definitions(gsymfs_service PRIVATE GSYMFS_HELPER_FOLDER="${helper_folder}")
target_link_libraries(gsymfs_service PUBLIC gsymfs_worker gsymfs_discovery gsymfs_cache
                      PRIVATE PkgConfig::libxxhash)

gsymfs_part(gsymfs_mount mount)
target_link_libraries(gsymfs_mount PUBLIC gsymfs_service gsymfs_keeper
                      PRIVATE PkgConfig::fuse3 PkgConfig::libxxhash)

gsymfs_part(gsymfs PROGRAM cli)
target_link_libraries(gsymfs PRIVATE gsymfs_symbolize gsymfs_mount)
target_compile_definitions(gsymfs PRIVATE GSYMFS_HELPER_FOLDER="${helper_folder}")
add_dependencies(gsymfs gsymfs-worker gsymfs-keeper)

# Under these names the program stands in for other tools.
function(link_stand_ins folder program)
  file(MAKE_DIRECTORY ${folder})
  foreach(name addr2line llvm-addr2line llvm-symbolizer)
    file(CREATE_LINK ${program} ${folder}/${name} SYMBOLIC)
  endforeach()
endfunction()
link_stand_ins(${PROJECT_BINARY_DIR}/libexec/gsymfs/bin ../../../gsymfs)

add_subdirectory(packaging)
