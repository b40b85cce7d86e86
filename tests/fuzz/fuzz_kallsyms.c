/* The text of /proc/kallsyms. */
#include "tests/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    convert_kallsyms_and_check((struct span){data, size});
    return 0;
}
