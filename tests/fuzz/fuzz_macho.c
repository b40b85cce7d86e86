/* A Mach-O, universal or zip file, and its dSYM, Info.plist, object or static library. */
#include "tests/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    convert_files_and_check((struct span){data, size}, "arm64");
    return 0;
}
