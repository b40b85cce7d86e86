/* An ELF file, plain or compressed, and one companion. */
#include "tests/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    convert_files_and_check((struct span){data, size}, "");
    return 0;
}
