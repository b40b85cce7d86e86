gsymfs_part(gsymfs_cache .)
target_link_libraries(gsymfs_cache PUBLIC gsymfs_base PRIVATE PkgConfig::sqlite3 PkgConfig::libxxhash)
