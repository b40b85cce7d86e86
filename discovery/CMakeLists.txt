gsymfs_part(gsymfs_discovery files net scan search store)
gsymfs_loads(gsymfs_discovery expat libcurl)
target_link_libraries(gsymfs_discovery PUBLIC gsymfs_convert PRIVATE PkgConfig::libxxhash)
