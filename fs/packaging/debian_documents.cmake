# What Debian's policy wants under /usr/share, added to the package's staged files.
set(share "${CPACK_TEMPORARY_DIRECTORY}/usr/share")
set(documents "${share}/doc/gsymfs")
file(COPY "${CMAKE_CURRENT_LIST_DIR}/copyright" DESTINATION "${documents}"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
file(CHMOD "${share}/doc" "${documents}" PERMISSIONS ${CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS})
string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE "${documents}/changelog" "gsymfs (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * Built from source. The changes are in its git history.

 -- ${CPACK_PACKAGE_CONTACT}  ${date}
")
file(CHMOD "${documents}/changelog" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
execute_process(COMMAND gzip -9n "${documents}/changelog" "${share}/man/man1/gsymfs.1"
                COMMAND_ERROR_IS_FATAL ANY)
