#include "fs/http/wire/mhd.h"

DEFINE_LIBRARY(mhd, MHD_FUNCTIONS, "libmicrohttpd.so.12")
