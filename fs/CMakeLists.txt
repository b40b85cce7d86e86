gsymfs_part(gsymfs_local local)
target_link_libraries(gsymfs_local PUBLIC gsymfs_convert gsymfs_discovery)

gsymfs_part(gsymfs_library SHARED library)
target_link_libraries(gsymfs_library PRIVATE gsymfs_local)
target_include_directories(gsymfs_library INTERFACE library)
set_target_properties(gsymfs_library PROPERTIES OUTPUT_NAME gsymfs VERSION ${PROJECT_VERSION}
                      SOVERSION 0 PUBLIC_HEADER library/gsymfs.h)

find_library(IBERTY iberty REQUIRED)
gsymfs_part(gsymfs PROGRAM cli)
target_link_libraries(gsymfs PRIVATE gsymfs_local ${IBERTY})
