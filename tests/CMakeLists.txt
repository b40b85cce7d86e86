# The system's own comes first, because the modules that the tests import are installed for it.
find_program(GSYMFS_PYTHON python3 HINTS /usr/bin REQUIRED)
add_subdirectory(unit)

foreach(source bench/bare_fuse.c bench/time_opens.c mount/readers.c tools/ask_library.c
               tools/demangle_names.c)
  get_filename_component(tool ${source} NAME_WE)
  add_executable(${tool} ${source})
  target_compile_options(${tool} PRIVATE -Wall -Wextra $<$<BOOL:${GSYMFS_WERROR}>:-Werror>)
endforeach()
target_link_libraries(bare_fuse PRIVATE PkgConfig::fuse3)
target_link_libraries(readers PRIVATE Threads::Threads)
target_link_libraries(ask_library PRIVATE gsymfs_library)
target_link_libraries(demangle_names PRIVATE gsymfs_library Threads::Threads)

# Each test_*.py file is one test for CTest, labelled with its folder.
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py)
foreach(suite ${suites})
  string(REGEX REPLACE "test_(.*)\\.py$" "\\1" name ${suite})
  get_filename_component(folder ${suite} DIRECTORY)
  add_test(NAME ${name} COMMAND ${GSYMFS_PYTHON} -B -m unittest -v ${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 LABELS ${folder}
                       ENVIRONMENT "GSYMFS_BUILD=${PROJECT_BINARY_DIR};TSAN_OPTIONS=atexit_sleep_ms=0")
endforeach()

# A fresh build has no times to go by. The longest start first, so that none is left running alone.
set_tests_properties(convert/compilers mount/fleet mount/fleet_changes mount/keeper_readers mount/moments
                     mount/rescue ship/install ship/sidecar tools/dumps tools/long_runs tools/one_answer
                     tools/profiles tools/real_tools tools/run_stripped PROPERTIES COST 100)
