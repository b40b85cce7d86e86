# libcurl is loaded when a server is first asked.
gsymfs_part(gsymfs_discovery files net scan search store)
target_include_directories(gsymfs_discovery PRIVATE ${libcurl_INCLUDE_DIRS})
target_link_libraries(gsymfs_discovery PUBLIC gsymfs_convert
                      PRIVATE PkgConfig::expat PkgConfig::libxxhash)
