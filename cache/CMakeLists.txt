gsymfs_part(gsymfs_cache .)
gsymfs_loads(gsymfs_cache sqlite3)
target_link_libraries(gsymfs_cache PUBLIC gsymfs_base PRIVATE PkgConfig::libxxhash)
