#include "fs/http/wire/mhd.h"

struct mhd_functions mhd;

bool mhd_load(struct error *error)
{
    static const char *const names[] = {MHD_FUNCTIONS(LIBRARY_NAME)};
    return load_library("libmicrohttpd.so.12", names, COUNT_OF(names), &mhd, error);
}
