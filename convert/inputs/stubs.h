/* Names an image's stubs after the functions that they lead to. Private to convert/. */
#pragma once

#include "convert/inputs/conversion.h"

/* Adds a symbol "NAME@plt" for each. `names` gets their names. */
bool add_stub_symbols(struct conversion *conversion, const struct object *image,
                      struct arena *names, struct work_account *account);
