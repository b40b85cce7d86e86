gsymfs_part(gsymfs_base base)
target_link_libraries(gsymfs_base PUBLIC Threads::Threads PRIVATE ${CMAKE_DL_LIBS})

gsymfs_part(gsymfs_object object)
gsymfs_loads(gsymfs_object libarchive libdeflate libisal liblzma libzstd zlib)
target_link_libraries(gsymfs_object PUBLIC gsymfs_base)

gsymfs_part(gsymfs_dwarf dwarf)
target_link_libraries(gsymfs_dwarf PUBLIC gsymfs_base)

gsymfs_part(gsymfs_gsym gsym)
target_link_libraries(gsymfs_gsym PUBLIC gsymfs_base PRIVATE PkgConfig::libxxhash)

gsymfs_part(gsymfs_convert . apple go inputs merge report small transform)
gsymfs_loads(gsymfs_convert libplist)
target_link_libraries(gsymfs_convert PUBLIC gsymfs_object gsymfs_gsym PkgConfig::jansson
                      PRIVATE gsymfs_dwarf PkgConfig::libxxhash)
# Debian 12 and 13 differ in it.
file(REAL_PATH ${libplist_LINK_LIBRARIES} plist_file)
string(REGEX MATCH "libplist[^/]*\\.so\\.[0-9]+" plist_soname ${plist_file})
set_property(SOURCE apple/bundle_info.c PROPERTY COMPILE_DEFINITIONS GSYMFS_PLIST_SONAME="${plist_soname}")

gsymfs_part(gsymfs_dump dump unwind)
gsymfs_loads(gsymfs_dump libdw liblz4)
target_link_libraries(gsymfs_dump PUBLIC gsymfs_convert PRIVATE PkgConfig::libxxhash)
