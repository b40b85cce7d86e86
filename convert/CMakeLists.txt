gsymfs_part(gsymfs_base base)
target_link_libraries(gsymfs_base PUBLIC Threads::Threads PRIVATE ${CMAKE_DL_LIBS})

# libarchive is loaded when a zip is first met.
gsymfs_part(gsymfs_object object)
target_include_directories(gsymfs_object PRIVATE ${libarchive_INCLUDE_DIRS})
target_link_libraries(gsymfs_object PUBLIC gsymfs_base PRIVATE
                      PkgConfig::libdeflate PkgConfig::libisal PkgConfig::liblzma
                      PkgConfig::libzstd PkgConfig::zlib)

gsymfs_part(gsymfs_dwarf dwarf)
target_link_libraries(gsymfs_dwarf PUBLIC gsymfs_base)

gsymfs_part(gsymfs_gsym gsym)
target_link_libraries(gsymfs_gsym PUBLIC gsymfs_base PRIVATE PkgConfig::libxxhash)

gsymfs_part(gsymfs_convert . apple go inputs merge report small transform)
target_link_libraries(gsymfs_convert PUBLIC gsymfs_object gsymfs_gsym PkgConfig::jansson
                      PRIVATE gsymfs_dwarf PkgConfig::libplist PkgConfig::libxxhash PkgConfig::zlib)

# libdw and liblz4 are loaded when a dump needs them.
gsymfs_part(gsymfs_dump dump unwind)
target_include_directories(gsymfs_dump PRIVATE ${libdw_INCLUDE_DIRS} ${liblz4_INCLUDE_DIRS})
target_link_libraries(gsymfs_dump PUBLIC gsymfs_convert PRIVATE PkgConfig::libxxhash PkgConfig::zlib)
