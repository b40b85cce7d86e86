install(TARGETS gsymfs gsymfs_library)
install(TARGETS gsymfs-worker gsymfs-keeper gsymfs-demangler DESTINATION ${helper_destination})
file(RELATIVE_PATH program ${CMAKE_INSTALL_FULL_LIBEXECDIR}/gsymfs/bin ${CMAKE_INSTALL_FULL_BINDIR}/gsymfs)
link_stand_ins(${CMAKE_CURRENT_BINARY_DIR} ${program})
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin ${CMAKE_CURRENT_BINARY_DIR}/tools
        DESTINATION ${helper_destination})
install(FILES gsymfs.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES completion.bash RENAME gsymfs
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

configure_file(install.cmake.in install.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install.cmake)

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
# So that install.cmake sees the real prefix, not a staging folder.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
# Debian's format demands a maintainer. The project names none, so it is whoever builds the package.
set(GSYMFS_MAINTAINER "" CACHE STRING "The package's maintainer, as Name <address>")
set(CPACK_PACKAGE_CONTACT "${GSYMFS_MAINTAINER}")
if(NOT GSYMFS_MAINTAINER)
  set(CPACK_PACKAGE_CONTACT "No maintainer <none@gsymfs.invalid>")
endif()
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "filesystem that serves debug information as GSYM files")
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/debian_documents.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "A symbolizer opens /var/lib/gsym/<build-id>.gsym as a plain file. gsymfs finds
the debug information, converts it on that first open, and caches the result.
This package has the program, its systemd units and the C library.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# dpkg-shlibdeps sees neither fusermount3 nor the libraries that are loaded on first use.
string(JOIN ", " CPACK_DEBIAN_PACKAGE_DEPENDS fuse3 "libarchive13t64 | libarchive13"
       "libcurl4t64 | libcurl4" "libdw1t64 | libdw1 (>= 0.188)" liblz4-1 libexpat1 libsqlite3-0
       "libmicrohttpd12t64 | libmicrohttpd12" "libdebuginfod1t64 | libdebuginfod1")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, libllvm22 | libllvm21 | libllvm20 | libllvm19")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libswiftlang)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
