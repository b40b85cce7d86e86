/* A package, as the worker unpacks it. */
#include "convert/base/system.h"
#include "convert/object/package.h"
#include "tests/fuzz/harness.h"

#include <fcntl.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct source source = source_of_memory((struct span){data, size});
    CLEANUP(close_descriptor) int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    struct error error;
    if (is_package(&source, "input.tar") &&
        !package_unpack((struct span){data, size}, nowhere, &error))
        require(error.kind != ERROR_NONE && error.message[0], &error);
    return 0;
}
