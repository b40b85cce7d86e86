gsymfs_part(gsymfs_local local)
target_link_libraries(gsymfs_local PUBLIC gsymfs_convert gsymfs_discovery)

gsymfs_part(gsymfs_library SHARED library)
target_link_libraries(gsymfs_library PRIVATE gsymfs_local)
target_include_directories(gsymfs_library INTERFACE library)
set_target_properties(gsymfs_library PROPERTIES OUTPUT_NAME gsymfs VERSION ${PROJECT_VERSION}
                      SOVERSION 0 PUBLIC_HEADER ${CMAKE_CURRENT_SOURCE_DIR}/library/gsymfs.h)

gsymfs_part(gsymfs_worker worker)
target_link_libraries(gsymfs_worker PUBLIC gsymfs_convert PRIVATE PkgConfig::libseccomp)

gsymfs_part(gsymfs-worker PROGRAM worker/program)
target_link_libraries(gsymfs-worker PRIVATE gsymfs_worker PkgConfig::libxxhash)

# The program finds its worker by a relative path, so an installed tree can be moved.
set(worker_destination ${CMAKE_INSTALL_LIBEXECDIR}/gsymfs)
file(RELATIVE_PATH worker_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/gsymfs)
gsymfs_part(gsymfs_service service service/common service/control service/jobs service/names
            service/resolve service/texts)
target_compile_definitions(gsymfs_service PRIVATE GSYMFS_WORKER_FOLDER="${worker_folder}")
target_link_libraries(gsymfs_service PUBLIC gsymfs_worker gsymfs_discovery gsymfs_cache
                      PRIVATE PkgConfig::libxxhash)

gsymfs_part(gsymfs_mount mount)
target_link_libraries(gsymfs_mount PUBLIC gsymfs_service PRIVATE PkgConfig::fuse3 PkgConfig::libxxhash)

find_library(IBERTY iberty REQUIRED)
gsymfs_part(gsymfs PROGRAM cli)
target_link_libraries(gsymfs PRIVATE gsymfs_local gsymfs_mount ${IBERTY})
add_dependencies(gsymfs gsymfs-worker)

add_subdirectory(packaging)
