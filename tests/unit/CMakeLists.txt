pkg_check_modules(check REQUIRED IMPORTED_TARGET check)
